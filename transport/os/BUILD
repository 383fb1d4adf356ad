package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "status",
    srcs = ["status.cc"],
    hdrs = ["status.h"],
    deps = ["//third_party:absl"],
)

cc_library(
    name = "bytes",
    hdrs = ["bytes.h"],
)

cc_library(
    name = "clock",
    hdrs = ["clock.h"],
)

cc_library(
    name = "codec",
    hdrs = ["codec.h"],
)

cc_library(
    name = "fd",
    srcs = ["fd.cc"],
    hdrs = ["fd.h"],
)

cc_library(
    name = "memory",
    srcs = ["memory.cc"],
    hdrs = ["memory.h"],
    deps = [
        ":fd",
        ":status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "unix_socket",
    srcs = ["unix_socket.cc"],
    hdrs = ["unix_socket.h"],
    deps = [
        ":fd",
        ":status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    deps = [
        ":process",
        "//third_party:absl",
    ],
)

cc_library(
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    deps = ["//third_party:absl"],
)
