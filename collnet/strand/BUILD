load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "backlog",
    srcs = ["backlog.cc"],
    hdrs = ["backlog.h"],
    deps = [
        "//base:clock",
        "//base:queue",
        "//base:signature",
        "//base:signature_check",
        "//base:status",
        "//collnet:request",
        "//collnet/plan",
        "//collnet/wire:piece",
        "//metrics:group_observer",
        "//third_party:absl",
        "//transport/channel:shared_heap",
    ],
)

cc_library(
    name = "owner",
    srcs = ["owner.cc"],
    hdrs = ["owner.h"],
    deps = [
        ":backlog",
        ":bulletin",
        ":codec_choice",
        ":contributions",
        "//base:bytes",
        "//collnet/kernels:reduce",
        "//collnet/plan",
        "//collnet/plan:ring_sizes",
        "//collnet/wire:piece",
        "//transport/channel",
    ],
)

cc_library(
    name = "strand",
    srcs = ["strand.cc"],
    hdrs = ["strand.h"],
    deps = [
        ":backlog",
        ":blame",
        ":codec_choice",
        ":coder",
        ":collector",
        ":flights",
        ":issuer",
        ":lender",
        ":meter",
        ":owner",
        ":remotes",
        ":rescuer",
        ":salvage",
        ":schedule",
        ":shortcut",
        ":terms",
        ":window",
        "//base:signature",
        "//metrics:group_observer",
        "//transport:network",
        "//transport/channel:shared_heap",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "shortcut",
    srcs = ["shortcut.cc"],
    hdrs = ["shortcut.h"],
    deps = [
        ":contributions",
        "//base:bytes",
        "//base:clock",
        "//collnet/wire:piece",
        "//third_party:absl",
        "//transport/channel",
    ],
)

cc_library(
    name = "window",
    srcs = ["window.cc"],
    hdrs = ["window.h"],
    deps = ["//base:clock"],
)

cc_library(
    name = "salvage",
    srcs = ["salvage.cc"],
    hdrs = ["salvage.h"],
    deps = [
        ":contributions",
        "//collnet/wire:messages",
        "//collnet/wire:piece",
    ],
)

cc_library(
    name = "blame",
    srcs = ["blame.cc"],
    hdrs = ["blame.h"],
    deps = [
        ":flights",
        ":owner",
        ":remotes",
        "//base:clock",
        "//metrics:group_observer",
    ],
)

cc_library(
    name = "collector",
    srcs = ["collector.cc"],
    hdrs = ["collector.h"],
    deps = [
        ":backlog",
        ":blame",
        ":coder",
        ":flights",
        ":meter",
        ":remotes",
        "//collnet/wire:piece",
        "//transport:network",
        "//transport/channel",
    ],
)

cc_library(
    name = "contributions",
    srcs = ["contributions.cc"],
    hdrs = ["contributions.h"],
    deps = [
        ":terms",
        "//collnet/kernels:reduce",
        "//collnet/wire:piece",
        "//transport/channel",
    ],
)

cc_library(
    name = "flights",
    hdrs = ["flights.h"],
    deps = [
        "//base:clock",
        "//base:queue",
        "//collnet/kernels:reduce",
        "//collnet/plan",
        "//collnet/wire:piece",
    ],
)

cc_library(
    name = "issuer",
    srcs = ["issuer.cc"],
    hdrs = ["issuer.h"],
    deps = [
        ":backlog",
        ":bulletin",
        ":codec_choice",
        ":coder",
        ":flights",
        ":lender",
        ":remotes",
        ":schedule",
        ":terms",
        ":window",
        "//base:bytes",
        "//transport:network",
    ],
)

cc_library(
    name = "lender",
    srcs = ["lender.cc"],
    hdrs = ["lender.h"],
    deps = [
        ":backlog",
        ":flights",
        ":remotes",
        "//base:queue",
        "//collnet/wire:piece",
        "//transport/channel",
        "//transport/channel:shared_heap",
    ],
)

cc_library(
    name = "remotes",
    srcs = ["remotes.cc"],
    hdrs = ["remotes.h"],
    deps = [
        "//base:queue",
        "//transport/channel",
    ],
)

cc_library(
    name = "rescuer",
    srcs = ["rescuer.cc"],
    hdrs = ["rescuer.h"],
    deps = [
        ":backlog",
        ":collector",
        ":flights",
        ":remotes",
        ":salvage",
        ":schedule",
        ":terms",
        "//base:bytes",
    ],
)

cc_library(
    name = "schedule",
    srcs = ["schedule.cc"],
    hdrs = ["schedule.h"],
    deps = [
        "//collnet/plan",
        "//collnet/plan:epoch",
        "//collnet/plan:ring_sizes",
        "//metrics:group_observer",
    ],
)

cc_test(
    name = "strand_test",
    size = "small",
    srcs = [
        "owner_test.cc",
        "window_test.cc",
    ],
    deps = [
        ":owner",
        ":window",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "meter",
    srcs = ["meter.cc"],
    hdrs = ["meter.h"],
    deps = [
        ":flights",
        "//base:clock",
        "//collnet/plan:sample",
    ],
)

cc_library(
    name = "codec_choice",
    hdrs = ["codec_choice.h"],
    deps = [
        "//metrics:codec_bytes",
        "//transport/channel",
        "//transport/loop:slack",
    ],
)

cc_library(
    name = "coder",
    srcs = ["coder.cc"],
    hdrs = ["coder.h"],
    deps = [
        ":backlog",
        ":flights",
        "//collnet/codec",
    ],
)

cc_library(
    name = "terms",
    srcs = ["terms.cc"],
    hdrs = ["terms.h"],
    deps = [
        ":backlog",
        ":flights",
        "//base:bytes",
        "//base:signature",
        "//collnet:group_options",
        "//collnet/codec",
        "//collnet/kernels:reduce",
        "//collnet/plan:placement",
        "//collnet/wire:piece",
        "//third_party:absl",
    ],
)

cc_library(
    name = "bulletin",
    hdrs = ["bulletin.h"],
    deps = [
        "//transport/channel",
        "//transport/channel:shared_heap",
    ],
)
