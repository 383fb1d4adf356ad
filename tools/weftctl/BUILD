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
        "run.cc",
        "verbs.h",
    ],
    deps = [
        ":keeper",
        "//collnet:group_options",
        "//control/coordinator",
        "//tools/cli:command",
        "//tools/cli:daemon",
        "//transport/os:process",
        "//transport/os:status",
    ],
)
