package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "contact",
    hdrs = ["contact.h"],
)

cc_library(
    name = "host",
    srcs = ["host.cc"],
    hdrs = ["host.h"],
    deps = [
        ":rail_plan",
        ":worker",
        "//metrics:log",
        "//third_party:absl",
        "//transport/discovery",
        "//transport/os:process",
        "//transport/os:status",
    ],
)

cc_library(
    name = "channel",
    srcs = ["channel.cc"],
    hdrs = ["channel.h"],
    deps = [
        ":shared_heap",
        "//metrics:group_observer",
        "//third_party:absl",
    ],
)

cc_library(
    name = "fabric_channel",
    srcs = [
        "fabric_channel.cc",
        "fabric_receipts.cc",
        "fabric_recovery.cc",
    ],
    hdrs = ["fabric_channel.h"],
    deps = [
        ":channel",
        ":lane",
        ":lane_set",
        ":queue",
        ":task",
        "//transport/os:bytes",
    ],
)

cc_library(
    name = "lane",
    hdrs = ["lane.h"],
)

cc_library(
    name = "loop",
    srcs = ["loop.cc"],
    hdrs = ["loop.h"],
    deps = [
        ":task",
        "//third_party:absl",
        "//transport/os:clock",
        "//transport/os:fd",
        "//transport/os:process",
        "//transport/os:status",
    ],
)

cc_library(
    name = "mapped_channel",
    srcs = ["mapped_channel.cc"],
    hdrs = ["mapped_channel.h"],
    deps = [
        ":channel",
        ":loop",
        "//third_party:absl",
        "//transport/os:codec",
        "//transport/os:fd",
        "//transport/os:memory",
        "//transport/os:process",
        "//transport/os:status",
        "//transport/os:unix_socket",
    ],
)

cc_library(
    name = "network",
    hdrs = ["network.h"],
    deps = [
        ":channel",
        ":contact",
        ":fabric_channel",
        ":lane",
        ":port_options",
        "//third_party:absl",
        "//transport/os:clock",
    ],
)

cc_library(
    name = "port_options",
    hdrs = ["port_options.h"],
)

cc_library(
    name = "queue",
    hdrs = ["queue.h"],
)

cc_library(
    name = "shared_heap",
    srcs = ["shared_heap.cc"],
    hdrs = ["shared_heap.h"],
    deps = [
        "//third_party:absl",
        "//transport/os:fd",
        "//transport/os:memory",
        "//transport/os:status",
    ],
)

cc_library(
    name = "task",
    hdrs = ["task.h"],
    deps = ["//transport/os:clock"],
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
        ":fabric_channel",
        ":handshake",
        ":loop",
        ":mapped_channel",
        ":network",
        ":rail_plan",
        ":relay",
        ":task",
        "//metrics:log",
        "//third_party:absl",
        "//transport/discovery",
        "//transport/fabric:domain",
        "//transport/fabric:endpoint",
        "//transport/link:control_link",
        "//transport/link:listener",
        "//transport/os:codec",
        "//transport/os:memory",
        "//transport/os:status",
    ],
)

cc_library(
    name = "lane_set",
    srcs = ["lane_set.cc"],
    hdrs = ["lane_set.h"],
    deps = [
        ":lane",
        ":task",
        "//transport/os:clock",
    ],
)

cc_library(
    name = "mailbox",
    hdrs = ["mailbox.h"],
    deps = [
        ":task",
        "//transport/os:fd",
    ],
)

cc_library(
    name = "rail_plan",
    srcs = ["rail_plan.cc"],
    hdrs = ["rail_plan.h"],
    deps = [
        ":lane",
        ":network",
        "//third_party:absl",
        "//transport/discovery",
        "//transport/os:status",
        "//transport/planner",
        "//transport/planner:offer",
    ],
)

cc_library(
    name = "relay",
    srcs = ["relay.cc"],
    hdrs = ["relay.h"],
    deps = [
        ":lane",
        ":loop",
        ":mailbox",
        "//transport/fabric:endpoint",
    ],
)

cc_library(
    name = "strangers",
    hdrs = ["strangers.h"],
)

cc_test(
    name = "port_test",
    srcs = ["port_test.cc"],
    deps = [
        ":host",
        ":strangers",
        ":worker",
        "//third_party:gtest_main",
        "//transport/link:listen_handle",
        "//transport/os:codec",
        "//transport/os:memory",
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
        ":fabric_channel",
        ":handshake",
        ":rail_plan",
        "//base/testing:golden",
        "//third_party:gtest_main",
        "//transport/link:frames",
        "//transport/link:listen_handle",
        "//transport/os:codec",
    ],
)

cc_library(
    name = "handshake",
    hdrs = ["handshake.h"],
    deps = [
        ":channel",
        ":lane",
        "//transport/fabric:endpoint",
        "//transport/planner:offer",
    ],
)
