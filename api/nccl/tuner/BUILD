load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:api_and_above"])

cc_library(
    name = "tuner",
    srcs = ["tuner.cc"],
    hdrs = ["tuner.h"],
    deps = [
        "//api/nccl:abi",
        "//collnet:group_options",
        "//collnet:settings",
    ],
)

cc_test(
    name = "tuner_test",
    size = "small",
    srcs = ["tuner_test.cc"],
    deps = [
        ":tuner",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "tables",
    srcs = ["tables.cc"],
    deps = [
        ":tuner",
        "//api/nccl:abi",
        "//api/nccl:edge",
        "//api/nccl/runtime",
        "//api/nccl/runtime:monitor",
        "//base:status",
    ],
    alwayslink = True,
)
