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
    srcs = ["fabric_channel.cc"],
    hdrs = ["fabric_channel.h"],
    deps = [
        ":channel",
        ":lane",
        ":queue",
    ],
)

cc_library(
    name = "host_port",
    srcs = [
        "host_connection.cc",
        "host_port.cc",
    ],
    hdrs = [
        "host_connection.h",
        "host_port.h",
    ],
    deps = [
        ":fabric_channel",
        ":loop",
        ":mapped_channel",
        ":network",
        ":task",
        "//third_party:absl",
        "//transport/fabric:endpoint",
        "//transport/link:control_link",
        "//transport/link:listener",
        "//transport/os:codec",
        "//transport/os:memory",
        "//transport/os:status",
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
        "//third_party:absl",
        "//transport/os:clock",
    ],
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
    srcs = ["worker.cc"],
    hdrs = ["worker.h"],
    deps = [
        ":host_port",
        ":loop",
        ":network",
        "//third_party:absl",
        "//transport/discovery",
        "//transport/fabric:domain",
        "//transport/link:listener",
        "//transport/os:status",
    ],
)
