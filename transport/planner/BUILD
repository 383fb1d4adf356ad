load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "offer",
    hdrs = ["offer.h"],
)

cc_library(
    name = "planner",
    srcs = ["planner.cc"],
    hdrs = ["planner.h"],
    deps = [
        ":offer",
        "//base:log",
        "//third_party:absl",
    ],
)

cc_test(
    name = "planner_test",
    size = "small",
    srcs = ["planner_test.cc"],
    deps = [
        ":planner",
        "//base:encoding",
        "//third_party:absl",
        "//third_party:gtest_main",
    ],
)
