load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "meetings",
    srcs = ["meetings.cc"],
    hdrs = ["meetings.h"],
    deps = [
        "//base:clock",
        "//base:log",
        "//base:process",
        "//base:status",
        "//base:text",
        "//base:versions",
        "//collnet:group_options",
        "//control/rpc:call_over",
        "//third_party:absl",
        "//transport:contact",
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
        "//base:status",
        "//base:ticker",
        "//control/admin:job_metrics",
        "//control/admin:job_registry",
        "//control/admin:job_registry_options",
        "//control/admin:services",
        "//control/rpc:server",
        "//metrics:exporter",
        "//third_party:absl",
    ],
)

cc_library(
    name = "reducer_registry",
    srcs = ["reducer_registry.cc"],
    hdrs = ["reducer_registry.h"],
    deps = [
        "//base:clock",
        "//base:log",
        "//collnet:group_options",
        "//collnet/plan:ring_sizes",
        "//control/proto:reducers",
        "//control/rpc:channel",
        "//control/rpc:gate",
        "//third_party:absl",
    ],
)

cc_test(
    name = "meetings_test",
    size = "small",
    srcs = ["meetings_test.cc"],
    deps = [
        ":meetings",
        "//third_party:gtest_main",
    ],
)
