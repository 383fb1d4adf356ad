load("//third_party:cc.bzl", "cc_library")

package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "contact",
    hdrs = ["contact.h"],
    deps = ["//base:versions"],
)

cc_library(
    name = "host",
    srcs = ["host.cc"],
    hdrs = ["host.h"],
    deps = [
        ":contact",
        "//base:encoding",
        "//base:log",
        "//base:process",
        "//base:status",
        "//third_party:absl",
        "//transport/discovery",
        "//transport/fabric:gpu_direct",
        "//transport/port:handshake",
        "//transport/port:rail_plan",
        "//transport/port:worker",
    ],
)

cc_library(
    name = "network",
    srcs = ["network.cc"],
    hdrs = ["network.h"],
    deps = [
        ":contact",
        "//base:clock",
        "//base:headroom",
        "//base:versions",
        "//third_party:absl",
        "//transport/channel",
        "//transport/channel:fabric_channel",
        "//transport/channel:lane",
        "//transport/loop:slack",
        "//transport/loop:task",
        "//transport/port:port_options",
    ],
)
