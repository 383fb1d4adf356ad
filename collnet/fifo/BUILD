package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "layout",
    hdrs = ["layout.h"],
    deps = ["//metrics:signature"],
)

cc_library(
    name = "cut",
    hdrs = ["cut.h"],
    deps = [
        ":layout",
        "//metrics:signature",
    ],
)

cc_library(
    name = "lines",
    srcs = ["lines.cc"],
    hdrs = ["lines.h"],
    deps = [":layout"],
)

cc_library(
    name = "port",
    srcs = ["port.cc"],
    hdrs = ["port.h"],
    deps = [
        ":layout",
        ":lines",
        "//collnet/plan:staging",
        "//third_party:absl",
        "//transport:task",
        "//transport/os:codec",
        "//transport/os:fd",
        "//transport/os:memory",
        "//transport/os:status",
        "//transport/os:unix_socket",
    ],
)

cc_library(
    name = "proxy",
    srcs = ["proxy.cc"],
    hdrs = ["proxy.h"],
    deps = [
        ":layout",
        ":lines",
        ":port",
        "//collnet:inlet",
        "//collnet:request",
        "//metrics:group_observer",
        "//third_party:absl",
        "//transport:task",
        "//transport/os:clock",
        "//transport/os:fd",
        "//transport/os:memory",
        "//transport/os:status",
    ],
)

cc_library(
    name = "producer",
    srcs = ["producer.cc"],
    hdrs = ["producer.h"],
    deps = [
        ":cut",
        ":layout",
        ":lines",
        ":port",
        "//collnet:request",
        "//metrics:signature",
        "//third_party:absl",
        "//transport:queue",
        "//transport:task",
        "//transport/os:clock",
        "//transport/os:status",
    ],
)

cc_test(
    name = "fifo_test",
    size = "small",
    srcs = ["fifo_test.cc"],
    deps = [
        ":cut",
        ":lines",
        ":port",
        ":producer",
        ":proxy",
        "//collnet/plan:staging",
        "//third_party:gtest_main",
        "//transport:loop",
        "//transport/os:codec",
        "//transport/os:unix_socket",
        "//transport/testing:known_leaks",
    ],
)

exports_files([
    "cut.h",
    "layout.h",
])
