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
        ":ring_sizes",
        "//base:signature",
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
        ":plan",
        ":shares",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "forecast",
    srcs = ["forecast.cc"],
    hdrs = ["forecast.h"],
    deps = [":shares"],
)

cc_library(
    name = "stripes",
    hdrs = ["stripes.h"],
)
