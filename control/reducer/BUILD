load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "capacity",
    srcs = ["capacity.cc"],
    hdrs = ["capacity.h"],
    deps = [
        "//base:clock",
        "//base:log",
        "//base:process",
        "//collnet/kernels:reduce",
        "//collnet/plan:forecast",
        "//transport:host",
        "//transport/port:rail_plan",
    ],
)

cc_library(
    name = "lease_table",
    srcs = ["lease_table.cc"],
    hdrs = ["lease_table.h"],
    deps = [
        ":capacity",
        "//base:clock",
        "//base:log",
        "//base:status",
        "//base:text",
        "//base:versions",
        "//collnet/plan:ring_sizes",
        "//collnet/reducer:shard",
        "//metrics:group_observer",
        "//third_party:absl",
        "//transport:contact",
        "//transport:host",
        "//transport/port:worker",
    ],
)

cc_library(
    name = "lease_client",
    srcs = ["lease_client.cc"],
    hdrs = ["lease_client.h"],
    deps = [
        "//base:log",
        "//base:process",
        "//base:versions",
        "//collnet:group_options",
        "//collnet/plan:budget",
        "//collnet/plan:ring_sizes",
        "//control/proto:reducers",
        "//control/rpc:caller",
        "//third_party:absl",
        "//transport:contact",
    ],
)

cc_library(
    name = "reducer",
    srcs = ["reducer.cc"],
    hdrs = ["reducer.h"],
    deps = [
        ":capacity",
        ":lease_table",
        "//base:clock",
        "//base:log",
        "//base:process",
        "//base:release",
        "//base:ticker",
        "//base:versions",
        "//collnet:group_options",
        "//control/proto:reducers",
        "//control/rpc:caller",
        "//metrics:codec_series",
        "//metrics:report",
        "//third_party:absl",
        "//transport:host",
        "//transport/link:strangers",
        "//transport/loop:task",
    ],
)

cc_test(
    name = "lease_table_test",
    size = "small",
    srcs = ["lease_table_test.cc"],
    deps = [
        ":lease_table",
        "//collnet:communicator",
        "//collnet/plan:ring_sizes",
        "//third_party:gtest_main",
    ],
)
