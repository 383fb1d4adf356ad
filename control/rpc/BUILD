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
        ":credentials",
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
        ":credentials",
        ":gate",
        "//metrics:log",
        "//third_party:absl",
        "//third_party:grpc",
        "//third_party:grpc_reflection",
        "//transport/os:address",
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

cc_library(
    name = "credentials",
    srcs = ["credentials.cc"],
    hdrs = ["credentials.h"],
    deps = [
        "//collnet:settings",
        "//third_party:absl",
        "//third_party:grpc",
        "//transport/os:status",
    ],
)

cc_library(
    name = "gate",
    srcs = ["gate.cc"],
    hdrs = ["gate.h"],
    deps = [
        ":credentials",
        "//metrics:log",
        "//metrics:report",
        "//third_party:absl",
        "//third_party:crypto",
        "//third_party:grpc",
        "//transport/os:clock",
        "//transport/os:status",
    ],
)
