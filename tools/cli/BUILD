load("//third_party:cc.bzl", "cc_library")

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
        "//base:clock",
        "//base:log",
        "//base:release",
        "//base:units",
        "//third_party:absl",
        "//third_party:cli11",
    ],
)

cc_library(
    name = "daemon",
    srcs = ["daemon.cc"],
    hdrs = ["daemon.h"],
    deps = [
        "//base:clock",
        "//third_party:absl",
    ],
)
