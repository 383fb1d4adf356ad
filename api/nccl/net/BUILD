load("//third_party:cc.bzl", "cc_binary", "cc_library", "cc_test")

package(default_visibility = ["//:api_and_above"])

cc_library(
    name = "net",
    srcs = ["net.cc"],
    hdrs = ["net.h"],
    deps = [
        ":net_comm",
        ":net_port",
        "//api/nccl:abi",
        "//api/nccl/runtime",
        "//api/nccl/runtime:monitor",
        "//base:status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "net_port",
    srcs = ["net_port.cc"],
    hdrs = ["net_port.h"],
    deps = [
        ":net_comm",
        "//api/nccl/runtime:monitor",
        "//base:status",
        "//third_party:absl",
        "//transport:network",
        "//transport/loop:mailbox",
        "//transport/loop:task",
        "//transport/port:worker",
    ],
)

cc_library(
    name = "ordered_copy",
    srcs = ["ordered_copy.cc"],
    hdrs = ["ordered_copy.h"],
)

cc_library(
    name = "net_comm",
    srcs = ["net_comm.cc"],
    hdrs = ["net_comm.h"],
    deps = [
        ":bounce_buffers",
        ":net_messages",
        ":ordered_copy",
        ":payoff",
        ":piece_codec",
        ":transfer",
        "//api/nccl/runtime:place",
        "//base:bytes",
        "//base:encoding",
        "//third_party:absl",
        "//transport:network",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "bounce_buffers",
    srcs = ["bounce_buffers.cc"],
    hdrs = ["bounce_buffers.h"],
    deps = [
        ":ordered_copy",
        ":transfer",
        "//base:memory",
        "//base:status",
        "//third_party:absl",
        "//transport:network",
    ],
)

cc_library(
    name = "transfer",
    hdrs = ["transfer.h"],
    deps = ["//transport/channel:lane"],
)

cc_binary(
    name = "net_benchmark",
    testonly = True,
    srcs = ["net_benchmark.cc"],
    deps = [
        "//api/nccl/testing:host",
        "//base:clock",
        "//third_party:gtest",
    ],
)

cc_library(
    name = "net_messages",
    hdrs = ["net_messages.h"],
    deps = ["//api/nccl/runtime:place"],
)

cc_library(
    name = "plugin_tests",
    testonly = True,
    srcs = [
        "device_test.cc",
        "net_test.cc",
        "v10_test.cc",
    ],
    deps = [
        "//api/nccl/testing:host",
        "//third_party:gtest",
        "//transport/testing/strict:fake_gpu",
    ],
    alwayslink = True,
)

cc_test(
    name = "ordered_copy_test",
    size = "small",
    srcs = ["ordered_copy_test.cc"],
    deps = [
        ":ordered_copy",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "piece_codec",
    srcs = ["piece_codec.cc"],
    hdrs = ["piece_codec.h"],
    deps = [
        ":net_messages",
        "//base:bytes",
        "//collnet/codec",
    ],
)

cc_test(
    name = "piece_codec_test",
    size = "small",
    srcs = ["piece_codec_test.cc"],
    deps = [
        ":piece_codec",
        "//collnet/codec:samples",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "payoff",
    hdrs = ["payoff.h"],
    deps = ["//base:clock"],
)

cc_test(
    name = "payoff_test",
    size = "small",
    srcs = ["payoff_test.cc"],
    deps = [
        ":payoff",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "tables",
    srcs = ["tables.cc"],
    deps = [
        ":net",
        "//api/nccl:abi",
        "//api/nccl:edge",
        "//api/nccl:properties",
        "//api/nccl/runtime",
        "//api/nccl/runtime:monitor",
        "//base:status",
    ],
    alwayslink = True,
)
