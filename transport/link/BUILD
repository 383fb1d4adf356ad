load("//third_party:cc.bzl", "cc_library")

package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "control_link",
    srcs = ["control_link.cc"],
    hdrs = ["control_link.h"],
    deps = [
        ":dialler",
        ":frame_socket",
        ":frames",
        ":listen_handle",
        ":listener",
        "//base:encoding",
        "//third_party:absl",
        "//transport/loop",
    ],
)

cc_library(
    name = "frame_socket",
    srcs = ["frame_socket.cc"],
    hdrs = ["frame_socket.h"],
    deps = [
        "//base:address",
        "//base:encoding",
        "//base:fd",
        "//base:status",
        "//third_party:absl",
        "//transport/loop",
    ],
)

cc_library(
    name = "frames",
    hdrs = ["frames.h"],
    deps = [":listen_handle"],
)

cc_library(
    name = "listen_handle",
    srcs = ["listen_handle.cc"],
    hdrs = ["listen_handle.h"],
    deps = [
        "//base:address",
        "//base:encoding",
        "//base:process",
        "//third_party:absl",
        "//transport:contact",
    ],
)

cc_library(
    name = "listener",
    srcs = ["listener.cc"],
    hdrs = ["listener.h"],
    deps = [
        ":frame_socket",
        ":frames",
        ":listen_handle",
        ":strangers",
        "//base:encoding",
        "//base:fd",
        "//base:log",
        "//base:memory",
        "//base:status",
        "//base:unix_socket",
        "//third_party:absl",
        "//transport/loop",
    ],
)

cc_library(
    name = "handle_fuzz",
    testonly = True,
    srcs = ["handle_fuzz.cc"],
    tags = ["fuzz"],
    deps = [
        ":frames",
        ":listen_handle",
        "//base:encoding",
        "//transport/port:rail_plan",
    ],
)

cc_library(
    name = "strangers",
    hdrs = ["strangers.h"],
)

cc_library(
    name = "dialler",
    srcs = ["dialler.cc"],
    hdrs = ["dialler.h"],
    deps = [
        ":frame_socket",
        ":frames",
        "//base:address",
        "//base:encoding",
        "//base:process",
        "//third_party:absl",
        "//transport/loop",
    ],
)
