load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "port_options",
    hdrs = ["port_options.h"],
    deps = [
        "//base:versions",
        "//transport:contact",
    ],
)

cc_library(
    name = "worker",
    srcs = [
        "host_connection.cc",
        "host_connection.h",
        "host_port.cc",
        "host_port.h",
        "rail.cc",
        "rail.h",
        "worker.cc",
        "worker_pool.cc",
    ],
    hdrs = [
        "worker.h",
        "worker_pool.h",
    ],
    deps = [
        ":endpoint_quota",
        ":handshake",
        ":rail_plan",
        "//base:encoding",
        "//base:headroom",
        "//base:log",
        "//base:memory",
        "//base:process",
        "//base:status",
        "//third_party:absl",
        "//transport:network",
        "//transport/channel:fabric_channel",
        "//transport/channel:mapped_channel",
        "//transport/discovery",
        "//transport/discovery:machine",
        "//transport/fabric:cuda_context",
        "//transport/fabric:domain",
        "//transport/fabric:endpoint",
        "//transport/link:control_link",
        "//transport/link:listener",
        "//transport/loop",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "rail_plan",
    srcs = ["rail_plan.cc"],
    hdrs = ["rail_plan.h"],
    deps = [
        ":handshake",
        "//base:status",
        "//third_party:absl",
        "//transport:network",
        "//transport/channel:lane",
        "//transport/discovery",
        "//transport/link:listen_handle",
        "//transport/planner",
        "//transport/planner:offer",
    ],
)

cc_test(
    name = "port_test",
    srcs = ["port_test.cc"],
    deps = [
        ":handshake",
        ":worker",
        "//base:encoding",
        "//base:memory",
        "//third_party:gtest_main",
        "//transport:host",
        "//transport/link:frame_socket",
        "//transport/link:frames",
        "//transport/link:listen_handle",
        "//transport/link:strangers",
        "//transport/testing:known_leaks",
    ],
)

cc_test(
    name = "rail_plan_test",
    srcs = ["rail_plan_test.cc"],
    deps = [
        ":rail_plan",
        "//third_party:gtest_main",
    ],
)

cc_test(
    name = "golden_test",
    size = "small",
    srcs = ["golden_test.cc"],
    deps = [
        ":handshake",
        ":rail_plan",
        "//base:encoding",
        "//base/testing:golden",
        "//third_party:gtest_main",
        "//transport/channel:fabric_channel",
        "//transport/link:frames",
        "//transport/link:listen_handle",
    ],
)

cc_library(
    name = "handshake",
    hdrs = ["handshake.h"],
    deps = [
        "//base:address",
        "//base:versions",
        "//transport/channel",
        "//transport/channel:lane",
        "//transport/fabric:endpoint",
        "//transport/planner:offer",
    ],
)

cc_library(
    name = "endpoint_quota",
    hdrs = ["endpoint_quota.h"],
    deps = ["//third_party:absl"],
)
