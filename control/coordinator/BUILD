package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "meetings",
    srcs = ["meetings.cc"],
    hdrs = ["meetings.h"],
    deps = [
        "//collnet:group_options",
        "//control:text",
        "//metrics:log",
        "//third_party:absl",
        "//transport:contact",
        "//transport/os:clock",
        "//transport/os:process",
        "//transport/os:status",
    ],
)

cc_library(
    name = "rendezvous_service",
    srcs = ["rendezvous_service.cc"],
    hdrs = ["rendezvous_service.h"],
    deps = [
        ":meetings",
        "//control/admin:limits",
        "//control/proto:rendezvous",
        "//control/rpc:channel",
        "//control/rpc:gate",
    ],
)

cc_library(
    name = "coordinator",
    srcs = ["coordinator.cc"],
    hdrs = ["coordinator.h"],
    deps = [
        ":meetings",
        ":reducer_registry",
        ":rendezvous_service",
        "//control:ticker",
        "//control/admin:board",
        "//control/admin:board_options",
        "//control/admin:services",
        "//control/rpc:server",
        "//metrics:exporter",
        "//third_party:absl",
        "//transport/os:status",
    ],
)

cc_library(
    name = "reducer_registry",
    srcs = ["reducer_registry.cc"],
    hdrs = ["reducer_registry.h"],
    deps = [
        "//collnet:group_options",
        "//control/proto:reducers",
        "//control/rpc:channel",
        "//control/rpc:gate",
        "//metrics:log",
        "//third_party:absl",
        "//transport/os:clock",
    ],
)
