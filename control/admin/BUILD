package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "board",
    srcs = ["board.cc"],
    hdrs = ["board.h"],
    deps = [
        ":board_options",
        ":dispatch",
        ":job_file",
        ":json",
        ":limits",
        "//control:text",
        "//control:ticker",
        "//control/coordinator:meetings",
        "//control/proto:jobs",
        "//metrics:log",
        "//metrics:report",
        "//metrics:version",
        "//third_party:absl",
        "//transport/os:status",
    ],
)

cc_library(
    name = "board_options",
    hdrs = ["board_options.h"],
    deps = ["//transport/os:clock"],
)

cc_library(
    name = "client",
    srcs = ["client.cc"],
    hdrs = ["client.h"],
    deps = [
        ":limits",
        "//control/proto:admin",
        "//control/proto:jobs",
        "//control/rpc:channel",
        "//third_party:absl",
        "//transport/os:clock",
        "//transport/os:status",
    ],
)

cc_library(
    name = "dispatch",
    srcs = ["dispatch.cc"],
    hdrs = ["dispatch.h"],
    deps = [
        "//control/proto:jobs",
        "//transport/os:clock",
        "//transport/os:process",
    ],
)

cc_library(
    name = "job_file",
    srcs = ["job_file.cc"],
    hdrs = ["job_file.h"],
    deps = [
        "//control/diagnosis:attempts",
        "//control/diagnosis:diagnose",
        "//control/proto:jobs",
        "//transport/os:clock",
    ],
)

cc_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = ["//third_party:protobuf"],
)

cc_library(
    name = "limits",
    hdrs = ["limits.h"],
    deps = ["//transport/os:clock"],
)

cc_library(
    name = "probe",
    srcs = ["probe.cc"],
    hdrs = ["probe.h"],
    deps = [
        ":board",
        ":limits",
        "//third_party:absl",
        "//transport/os:process",
        "//transport/os:status",
    ],
)

cc_library(
    name = "services",
    srcs = ["services.cc"],
    hdrs = ["services.h"],
    deps = [
        ":board",
        ":probe",
        "//control/proto:admin",
        "//control/rpc:channel",
        "//control/rpc:gate",
        "//metrics:version",
        "//third_party:absl",
        "//transport/os:status",
    ],
)
