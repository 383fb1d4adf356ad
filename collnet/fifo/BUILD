load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "layout",
    hdrs = ["layout.h"],
    deps = ["//base:signature"],
)

cc_library(
    name = "cut",
    hdrs = ["cut.h"],
    deps = [
        ":layout",
        "//base:signature",
    ],
)

cc_library(
    name = "lines",
    srcs = ["lines.cc"],
    hdrs = ["lines.h"],
    deps = [":layout"],
)

cc_library(
    name = "end",
    srcs = ["end.cc"],
    hdrs = ["end.h"],
    deps = [
        ":layout",
        ":lines",
        "//base:encoding",
        "//base:fd",
        "//base:memory",
        "//base:status",
        "//base:unix_socket",
        "//base:versions",
        "//collnet/plan:ring_sizes",
        "//third_party:absl",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "proxy",
    srcs = ["proxy.cc"],
    hdrs = ["proxy.h"],
    deps = [
        ":end",
        ":layout",
        ":lines",
        "//base:clock",
        "//base:fd",
        "//base:memory",
        "//base:signature_check",
        "//base:status",
        "//collnet:inlet",
        "//collnet:request",
        "//metrics:group_observer",
        "//third_party:absl",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "producer",
    srcs = ["producer.cc"],
    hdrs = ["producer.h"],
    deps = [
        ":cut",
        ":end",
        ":layout",
        ":lines",
        "//base:bytes",
        "//base:clock",
        "//base:queue",
        "//base:signature",
        "//base:status",
        "//collnet:request",
        "//third_party:absl",
        "//transport/loop:task",
    ],
)

cc_test(
    name = "fifo_test",
    size = "small",
    srcs = ["fifo_test.cc"],
    deps = [
        ":cut",
        ":end",
        ":lines",
        ":producer",
        ":proxy",
        "//base:encoding",
        "//base:unix_socket",
        "//collnet/plan:ring_sizes",
        "//third_party:gtest_main",
        "//transport/loop",
        "//transport/testing:known_leaks",
    ],
)

exports_files([
    "cut.h",
    "layout.h",
])
