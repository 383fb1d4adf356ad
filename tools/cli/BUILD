package(default_visibility = ["//:tools_and_above"])

cc_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = ["command.h"],
    # CLI11 takes long to optimize, and runs once.
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        "//collnet:units",
        "//metrics:log",
        "//metrics:version",
        "//third_party:absl",
        "//third_party:cli11",
        "//transport/os:clock",
    ],
)

cc_library(
    name = "daemon",
    srcs = ["daemon.cc"],
    hdrs = ["daemon.h"],
    deps = [
        "//third_party:absl",
        "//transport/os:clock",
    ],
)
