package(default_visibility = ["//:tools_and_above"])

cc_binary(
    name = "weftd",
    srcs = [
        "coordinator.cc",
        "main.cc",
        "reducer.cc",
        "roles.h",
        "sidecar.cc",
    ],
    deps = [
        "//collnet:settings",
        "//collnet:units",
        "//control:text",
        "//control/coordinator",
        "//control/reducer",
        "//control/sidecar",
        "//metrics:exporter",
        "//metrics:log",
        "//third_party:absl",
        "//tools/cli:command",
        "//tools/cli:daemon",
        "//transport/os:status",
    ],
)
