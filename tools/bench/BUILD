load("//third_party:cc.bzl", "cc_binary", "cc_library", "cc_test")

package(default_visibility = ["//:tools_and_above"])

cc_library(
    name = "call",
    hdrs = ["call.h"],
    deps = ["//base:signature"],
)

cc_library(
    name = "data",
    hdrs = ["data.h"],
    deps = ["//base:signature"],
)

cc_library(
    name = "options",
    srcs = ["options.cc"],
    hdrs = ["options.h"],
    # Parsing runs once, and CLI11 is slow to optimize.
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":call",
        ":data",
        "//base:log",
        "//base:release",
        "//base:signature",
        "//third_party:absl",
        "//third_party:cli11",
    ],
)

cc_test(
    name = "options_test",
    size = "small",
    srcs = ["options_test.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":options",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "pattern",
    srcs = ["pattern.cc"],
    hdrs = ["pattern.h"],
    deps = [
        ":data",
        "//base:signature",
    ],
)

cc_test(
    name = "pattern_test",
    size = "small",
    srcs = ["pattern_test.cc"],
    deps = [
        ":pattern",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "samples",
    srcs = ["samples.cc"],
    hdrs = ["samples.h"],
    deps = [
        ":data",
        ":pattern",
        "//base:signature",
    ],
)

cc_test(
    name = "samples_test",
    size = "small",
    srcs = ["samples_test.cc"],
    deps = [
        ":samples",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "rank",
    srcs = ["rank.cc"],
    hdrs = ["rank.h"],
    deps = [
        ":options",
        "//api/c:weft_h",
        "//base:status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "workload",
    srcs = ["workload.cc"],
    hdrs = ["workload.h"],
    deps = [
        ":call",
        ":data",
        ":pattern",
        ":rank",
        ":samples",
        "//base:status",
        "//collnet/cuda:device_memory",
        "//third_party:absl",
    ],
)

cc_library(
    name = "measure",
    srcs = ["measure.cc"],
    hdrs = ["measure.h"],
    deps = [
        ":options",
        ":rank",
        ":turns",
        ":workload",
        "//base:status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "turns",
    srcs = ["turns.cc"],
    hdrs = ["turns.h"],
    deps = [
        "//base:fd",
        "//base:status",
        "//base:unix_socket",
        "//third_party:absl",
    ],
)

cc_library(
    name = "report",
    srcs = ["report.cc"],
    hdrs = ["report.h"],
    deps = [
        ":call",
        ":measure",
        ":options",
        ":workload",
        "//api/c:weft_h",
        "//base:signature",
        "//third_party:absl",
    ],
)

# The program, less an implementation of weft.h.
cc_library(
    name = "main",
    srcs = ["main.cc"],
    deps = [
        ":call",
        ":measure",
        ":options",
        ":rank",
        ":report",
        ":workload",
        "//base:log",
        "//base:status",
        "//third_party:absl",
    ],
)

cc_binary(
    name = "weft-bench",
    deps = [
        ":main",
        "//api/c:weft",
    ],
)

cc_binary(
    name = "faulty_bench",
    testonly = True,
    srcs = ["faulty_allreduce.cc"],
    linkopts = ["-ldl"],
    deps = [
        ":main",
        "//api/c:weft",
    ],
)

cc_test(
    name = "bench_test",
    size = "medium",
    srcs = ["bench_test.cc"],
    data = [
        ":faulty_bench",
        ":weft-bench",
    ],
    deps = [
        ":call",
        "//third_party:gtest_main",
        "//tools/e2e:services",
    ],
)
