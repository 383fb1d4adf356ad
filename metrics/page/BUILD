load("//third_party:cc.bzl", "cc_binary", "cc_library", "cc_test")

package(default_visibility = ["//:metrics_and_above"])

cc_library(
    name = "call",
    srcs = ["call.cc"],
    hdrs = ["call.h"],
    deps = [
        "//base:signature",
        "//metrics:group_observer",
        "//third_party:absl",
    ],
)

cc_library(
    name = "counters",
    hdrs = ["counters.h"],
    deps = [":call"],
)

cc_library(
    name = "layout",
    hdrs = ["layout.h"],
    deps = [":counters"],
)

cc_library(
    name = "writer",
    srcs = [
        "group_recorder.cc",
        "writer.cc",
    ],
    hdrs = [
        "group_recorder.h",
        "writer.h",
    ],
    deps = [
        ":call",
        ":layout",
        "//metrics:group_observer",
    ],
)

cc_library(
    name = "reader",
    srcs = ["reader.cc"],
    hdrs = ["reader.h"],
    deps = [
        ":call",
        ":counters",
        ":layout",
        "//base:log",
        "//third_party:absl",
    ],
)

cc_test(
    name = "page_test",
    size = "small",
    srcs = [
        "golden_test.cc",
        "page_test.cc",
    ],
    deps = [
        ":layout",
        ":reader",
        ":writer",
        "//base/testing:golden",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "page_fuzz",
    testonly = True,
    srcs = ["page_fuzz.cc"],
    tags = ["fuzz"],
    deps = [
        ":reader",
        ":writer",
    ],
)

cc_binary(
    name = "page_benchmark",
    srcs = ["page_benchmark.cc"],
    deps = [
        ":writer",
        "//third_party:benchmark",
    ],
)
