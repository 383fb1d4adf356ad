load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "epoch",
    hdrs = ["epoch.h"],
)

cc_library(
    name = "plan",
    srcs = ["plan.cc"],
    hdrs = ["plan.h"],
    deps = [
        ":epoch",
        ":placement",
        ":ring_sizes",
        "//base:signature",
        "//collnet/codec",
    ],
)

cc_library(
    name = "shares",
    srcs = ["shares.cc"],
    hdrs = ["shares.h"],
)

cc_library(
    name = "ring_sizes",
    hdrs = ["ring_sizes.h"],
    deps = ["//transport/channel"],
)

cc_test(
    name = "plan_test",
    size = "medium",
    srcs = ["plan_test.cc"],
    deps = [
        ":budget",
        ":plan",
        ":shares",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "forecast",
    srcs = ["forecast.cc"],
    hdrs = ["forecast.h"],
    deps = [
        ":budget",
        ":epoch",
        ":plan",
        ":shares",
        ":shrinkage",
        ":stripes",
        "//base:clock",
        "//collnet/wire:piece",
    ],
)

cc_library(
    name = "stripes",
    hdrs = ["stripes.h"],
)

cc_library(
    name = "budget",
    srcs = ["budget.cc"],
    hdrs = ["budget.h"],
    deps = [
        ":ring_sizes",
        "//collnet:group_options",
    ],
)

cc_test(
    name = "forecast_test",
    srcs = ["forecast_test.cc"],
    deps = [
        ":budget",
        ":forecast",
        "//collnet/testing:link_model",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "sample",
    hdrs = ["sample.h"],
    deps = ["//base:clock"],
)

cc_library(
    name = "shrinkage",
    srcs = ["shrinkage.cc"],
    hdrs = ["shrinkage.h"],
    deps = ["//collnet:group_options"],
)

cc_library(
    name = "placement",
    srcs = ["placement.cc"],
    hdrs = ["placement.h"],
    deps = [
        "//base:signature",
        "//collnet/codec",
        "//collnet/kernels:reduce",
    ],
)
