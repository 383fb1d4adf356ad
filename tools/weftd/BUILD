load("//third_party:cc.bzl", "cc_binary")

package(default_visibility = ["//:tools_and_above"])

cc_binary(
    name = "weftd",
    srcs = [
        "coordinator.cc",
        "main.cc",
        "reducer.cc",
        "roles.h",
        "sidecar.cc",
        "webhook.cc",
    ],
    deps = [
        "//base:log",
        "//base:status",
        "//base:text",
        "//base:ticker",
        "//base:units",
        "//collnet:settings",
        "//control/coordinator",
        "//control/kubernetes:accounts",
        "//control/kubernetes:https",
        "//control/kubernetes:webhook",
        "//control/reducer",
        "//control/sidecar",
        "//metrics:exporter",
        "//third_party:absl",
        "//tools/cli:command",
        "//tools/cli:daemon",
    ],
)
