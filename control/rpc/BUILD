load("//third_party:cc.bzl", "cc_library")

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
        "//base:clock",
        "//base:headroom",
        "//base:status",
        "//third_party:absl",
        "//third_party:grpc",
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
        "//base:address",
        "//base:log",
        "//base:status",
        "//third_party:absl",
        "//third_party:grpc",
        "//third_party:grpc_reflection",
    ],
)

cc_library(
    name = "caller",
    hdrs = ["caller.h"],
    deps = [
        ":channel",
        "//base:clock",
        "//base:status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "credentials",
    srcs = ["credentials.cc"],
    hdrs = ["credentials.h"],
    deps = [
        "//base:status",
        "//collnet:settings",
        "//third_party:absl",
        "//third_party:grpc",
    ],
)

cc_library(
    name = "gate",
    srcs = ["gate.cc"],
    hdrs = ["gate.h"],
    deps = [
        ":credentials",
        ":scope",
        "//base:clock",
        "//base:log",
        "//base:status",
        "//metrics:report",
        "//third_party:absl",
        "//third_party:crypto",
        "//third_party:grpc",
    ],
)

cc_library(
    name = "call_over",
    hdrs = ["call_over.h"],
)

cc_library(
    name = "scope",
    hdrs = ["scope.h"],
    deps = ["//third_party:absl"],
)
