load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "domain",
    srcs = ["domain.cc"],
    hdrs = ["domain.h"],
    deps = [
        "//base:headroom",
        "//base:process",
        "//base:status",
        "//third_party:absl",
        "//third_party:libfabric",
        "//transport/channel:lane",
        "//transport/discovery",
    ],
)

cc_library(
    name = "completion_queue",
    srcs = ["completion_queue.cc"],
    hdrs = ["completion_queue.h"],
    deps = [
        ":domain",
        ":tcp_sockets",
        "//base:address",
        "//base:log",
        "//base:process",
        "//base:status",
        "//third_party:absl",
        "//third_party:libfabric",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "tcp_sockets",
    srcs = ["tcp_sockets.cc"],
    hdrs = ["tcp_sockets.h"],
    deps = [
        "//base:address",
        "//base:fd",
        "//base:status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "endpoint",
    srcs = ["endpoint.cc"],
    hdrs = ["endpoint.h"],
    deps = [
        ":completion_queue",
        ":domain",
        "//base:address",
        "//base:log",
        "//base:memory",
        "//base:process",
        "//base:status",
        "//third_party:absl",
        "//third_party:libfabric",
        "//transport/channel:lane",
        "//transport/link:strangers",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "cuda_context",
    srcs = ["cuda_context.cc"],
    hdrs = ["cuda_context.h"],
    linkopts = ["-ldl"],
)

cc_library(
    name = "gpu_direct",
    srcs = ["gpu_direct.cc"],
    hdrs = ["gpu_direct.h"],
    deps = [
        ":domain",
        "//base:status",
        "//third_party:absl",
        "//third_party:libfabric",
        "//transport/discovery",
    ],
)

cc_test(
    name = "endpoint_test",
    size = "small",
    srcs = ["endpoint_test.cc"],
    deps = [
        ":domain",
        ":endpoint",
        "//base:fd",
        "//third_party:gtest_main",
        "//transport/discovery",
    ],
)

cc_library(
    name = "link_load",
    hdrs = ["link_load.h"],
)

cc_library(
    name = "load_meter",
    srcs = ["load_meter.cc"],
    hdrs = ["load_meter.h"],
    deps = [
        ":link_load",
        ":tcp_sockets",
        "//base:address",
        "//base:clock",
        "//base:process",
    ],
)
