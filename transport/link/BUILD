package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "control_link",
    srcs = ["control_link.cc"],
    hdrs = ["control_link.h"],
    deps = [
        ":frame_socket",
        ":frames",
        ":listen_handle",
        ":listener",
        "//third_party:absl",
        "//transport:loop",
        "//transport/os:codec",
        "//transport/os:process",
    ],
)

cc_library(
    name = "frame_socket",
    srcs = ["frame_socket.cc"],
    hdrs = ["frame_socket.h"],
    deps = [
        "//third_party:absl",
        "//transport:loop",
        "//transport/os:address",
        "//transport/os:codec",
        "//transport/os:fd",
        "//transport/os:status",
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
        "//third_party:absl",
        "//transport:contact",
        "//transport/os:address",
        "//transport/os:codec",
        "//transport/os:process",
        "//transport/os:status",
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
        "//metrics:log",
        "//third_party:absl",
        "//transport:loop",
        "//transport:strangers",
        "//transport/os:codec",
        "//transport/os:fd",
        "//transport/os:memory",
        "//transport/os:status",
        "//transport/os:unix_socket",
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
        "//transport:rail_plan",
        "//transport/os:codec",
    ],
)
