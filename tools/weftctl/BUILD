package(default_visibility = ["//:tools_and_above"])

cc_library(
    name = "keeper",
    srcs = ["keeper.cc"],
    hdrs = ["keeper.h"],
    deps = [
        "//metrics:log",
        "//third_party:absl",
        "//transport/os:clock",
        "//transport/os:codec",
        "//transport/os:fd",
        "//transport/os:status",
        "//transport/os:unix_socket",
    ],
)

cc_binary(
    name = "weftctl",
    srcs = [
        "main.cc",
        "plan.cc",
        "reducers.cc",
        "run.cc",
        "verbs.h",
    ],
    deps = [
        ":keeper",
        "//collnet:group_options",
        "//collnet:settings",
        "//collnet/plan:forecast",
        "//control:text",
        "//control/coordinator",
        "//control/proto:reducers",
        "//control/reducer",
        "//control/rpc:caller",
        "//metrics:log",
        "//third_party:absl",
        "//third_party:protobuf",
        "//tools/cli:command",
        "//tools/cli:daemon",
        "//transport/os:clock",
        "//transport/os:status",
    ],
)
