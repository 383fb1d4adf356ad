load("//third_party:cc.bzl", "cc_library")

package(default_visibility = ["//:api_and_above"])

cc_library(
    name = "profiler",
    srcs = ["profiler.cc"],
    hdrs = ["profiler.h"],
    deps = [
        "//api/nccl:abi",
        "//api/nccl/runtime:monitor",
        "//metrics/page:writer",
        "//third_party:absl",
    ],
)

cc_library(
    name = "plugin_tests",
    testonly = True,
    srcs = ["profiler_test.cc"],
    deps = [
        "//api/nccl/testing:host",
        "//base:memory",
        "//base:unix_socket",
        "//collnet/agent:messages",
        "//metrics/page:layout",
        "//metrics/page:reader",
        "//third_party:gtest",
    ],
    alwayslink = True,
)

cc_library(
    name = "tables",
    srcs = ["tables.cc"],
    deps = [
        ":profiler",
        "//api/nccl:abi",
        "//api/nccl:edge",
        "//api/nccl/runtime",
        "//api/nccl/runtime:monitor",
        "//base:status",
    ],
    alwayslink = True,
)
