package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "backlog",
    srcs = ["backlog.cc"],
    hdrs = ["backlog.h"],
    deps = [
        ":piece",
        "//collnet:request",
        "//collnet/plan",
        "//metrics:group_observer",
        "//metrics:signature",
        "//third_party:absl",
        "//transport:queue",
        "//transport:shared_heap",
        "//transport/os:clock",
        "//transport/os:status",
    ],
)

cc_library(
    name = "group",
    srcs = ["group.cc"],
    hdrs = ["group.h"],
    deps = [
        ":backlog",
        ":leader",
        ":mesh",
        ":messages",
        ":pipeline",
        ":reducer_links",
        ":salvage",
        "//collnet:group_options",
        "//collnet:inlet",
        "//collnet:request",
        "//collnet/plan:staging",
        "//metrics:log",
        "//third_party:absl",
        "//transport:network",
        "//transport:shared_heap",
        "//transport:task",
        "//transport/os:status",
    ],
)

cc_library(
    name = "leader",
    srcs = ["leader.cc"],
    hdrs = ["leader.h"],
    deps = [
        ":messages",
        "//collnet:group_options",
        "//collnet/plan:epoch",
        "//collnet/plan:shares",
    ],
)

cc_library(
    name = "mesh",
    srcs = ["mesh.cc"],
    hdrs = ["mesh.h"],
    deps = [
        ":messages",
        "//metrics:group_observer",
        "//third_party:absl",
        "//transport:contact",
        "//transport:network",
        "//transport:task",
        "//transport/os:codec",
    ],
)

cc_library(
    name = "messages",
    hdrs = ["messages.h"],
    deps = [
        "//collnet:group_options",
        "//collnet/plan:epoch",
        "//metrics:group_observer",
        "//metrics:signature",
        "//third_party:absl",
    ],
)

cc_library(
    name = "owner",
    srcs = ["owner.cc"],
    hdrs = ["owner.h"],
    deps = [
        ":piece",
        "//collnet/kernels:reduce",
        "//collnet/plan",
        "//collnet/plan:staging",
        "//transport:channel",
    ],
)

cc_library(
    name = "piece",
    hdrs = ["piece.h"],
    deps = [
        "//metrics:signature",
        "//transport:channel",
        "//transport:shared_heap",
    ],
)

cc_library(
    name = "pipeline",
    srcs = [
        "pipeline.cc",
        "pipeline_epochs.cc",
        "pipeline_loans.cc",
    ],
    hdrs = ["pipeline.h"],
    deps = [
        ":backlog",
        ":owner",
        ":piece",
        ":salvage",
        ":shortcut",
        ":window",
        "//collnet/plan",
        "//metrics:group_observer",
        "//transport:channel",
        "//transport:network",
        "//transport:queue",
        "//transport:shared_heap",
    ],
)

cc_library(
    name = "reducer_links",
    srcs = ["reducer_links.cc"],
    hdrs = ["reducer_links.h"],
    deps = [
        ":messages",
        ":pipeline",
        ":salvage",
        "//collnet/plan:staging",
        "//metrics:group_observer",
        "//third_party:absl",
        "//transport:network",
        "//transport:task",
        "//transport/os:codec",
        "//transport/os:status",
    ],
)

cc_library(
    name = "shortcut",
    srcs = ["shortcut.cc"],
    hdrs = ["shortcut.h"],
    deps = [
        ":piece",
        "//collnet/kernels:reduce",
        "//collnet/plan",
        "//transport:channel",
        "//transport/os:bytes",
    ],
)

cc_library(
    name = "window",
    srcs = ["window.cc"],
    hdrs = ["window.h"],
    deps = ["//transport/os:clock"],
)

cc_library(
    name = "lease",
    srcs = ["lease.cc"],
    hdrs = ["lease.h"],
    deps = [
        ":messages",
        ":owner",
        "//collnet/plan:staging",
        "//metrics:group_observer",
        "//third_party:absl",
        "//transport:network",
        "//transport:task",
        "//transport/os:codec",
        "//transport/os:status",
    ],
)

cc_test(
    name = "group_test",
    size = "medium",
    srcs = ["group_test.cc"],
    deps = [
        ":group",
        "//collnet/testing:simulated_job",
        "//third_party:absl",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "salvage",
    srcs = ["salvage.cc"],
    hdrs = ["salvage.h"],
    deps = [
        ":messages",
        ":piece",
        "//collnet/kernels:reduce",
    ],
)

cc_library(
    name = "wire_fuzz",
    testonly = True,
    srcs = ["wire_fuzz.cc"],
    tags = ["fuzz"],
    deps = [
        ":messages",
        ":owner",
        "//transport:fabric_channel",
        "//transport/os:codec",
    ],
)
