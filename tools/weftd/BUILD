package(default_visibility = ["//:tools_and_above"])

cc_binary(
    name = "weftd",
    srcs = [
        "coordinator.cc",
        "main.cc",
        "roles.h",
    ],
    deps = [
        "//control/coordinator",
        "//tools/cli:command",
        "//tools/cli:daemon",
        "//transport/os:status",
    ],
)
