package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    deps = ["//third_party:absl"],
)

cc_library(
    name = "channel",
    srcs = ["channel.cc"],
    hdrs = ["channel.h"],
    deps = [
        ":address",
        "//third_party:absl",
        "//third_party:grpc",
        "//transport/os:clock",
        "//transport/os:status",
    ],
)

cc_library(
    name = "server",
    srcs = ["server.cc"],
    hdrs = ["server.h"],
    deps = [
        ":address",
        "//third_party:absl",
        "//third_party:grpc",
        "//third_party:grpc_reflection",
        "//transport/os:status",
    ],
)

cc_library(
    name = "caller",
    hdrs = ["caller.h"],
    deps = [
        ":channel",
        "//third_party:absl",
        "//transport/os:clock",
        "//transport/os:status",
    ],
)
