load("//third_party:cc.bzl", "cc_binary", "cc_library", "cc_test")

package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "float_mode",
    hdrs = ["float_mode.h"],
)

cc_library(
    name = "formats",
    textual_hdrs = ["formats-inl.h"],
    deps = ["//third_party:highway"],
)

cc_library(
    name = "targets",
    hdrs = ["targets.h"],
)

cc_library(
    name = "fold",
    srcs = ["fold.cc"],
    hdrs = ["fold.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":formats",
        ":targets",
        "//base:signature",
        "//third_party:highway",
    ],
)

cc_library(
    name = "reduce",
    srcs = ["reduce.cc"],
    hdrs = ["reduce.h"],
    deps = [
        ":float_mode",
        ":fold",
        "//base:signature",
    ],
)

cc_library(
    name = "reference",
    testonly = True,
    srcs = ["reference.cc"],
    hdrs = ["reference.h"],
    deps = ["//base:signature"],
)

cc_test(
    name = "reduce_test",
    size = "small",
    srcs = ["reduce_test.cc"],
    deps = [
        ":reduce",
        ":reference",
        "//third_party:gtest_main",
        "//third_party:highway",
    ],
)

cc_binary(
    name = "reduce_benchmark",
    srcs = ["reduce_benchmark.cc"],
    deps = [
        ":reduce",
        "//third_party:benchmark",
        "//third_party:highway",
    ],
)
