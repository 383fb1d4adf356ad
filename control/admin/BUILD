load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "job_registry",
    srcs = ["job_registry.cc"],
    hdrs = ["job_registry.h"],
    deps = [
        ":dispatch",
        ":event_log",
        ":job_file",
        ":job_registry_options",
        "//base:clock",
        "//base:log",
        "//base:ticker",
        "//control/coordinator:meetings",
        "//control/proto:jobs",
        "//third_party:absl",
    ],
)

cc_library(
    name = "job_registry_options",
    hdrs = ["job_registry_options.h"],
    deps = ["//base:clock"],
)

cc_library(
    name = "client",
    srcs = ["client.cc"],
    hdrs = ["client.h"],
    deps = [
        ":limits",
        "//base:clock",
        "//base:status",
        "//control/proto:admin",
        "//control/proto:jobs",
        "//control/rpc:channel",
        "//third_party:absl",
    ],
)

cc_library(
    name = "dispatch",
    srcs = ["dispatch.cc"],
    hdrs = ["dispatch.h"],
    deps = [
        "//base:clock",
        "//base:process",
        "//control/proto:jobs",
    ],
)

cc_library(
    name = "job_file",
    srcs = ["job_file.cc"],
    hdrs = ["job_file.h"],
    deps = [
        "//base:clock",
        "//control/diagnosis:attempts",
        "//control/diagnosis:diagnose",
        "//control/proto:jobs",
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
    deps = ["//base:clock"],
)

cc_library(
    name = "probe",
    srcs = ["probe.cc"],
    hdrs = ["probe.h"],
    deps = [
        ":job_registry",
        ":limits",
        ":orders",
        "//base:process",
        "//base:status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "services",
    srcs = ["services.cc"],
    hdrs = ["services.h"],
    deps = [
        ":job_registry",
        ":orders",
        ":probe",
        ":queries",
        "//base:release",
        "//base:status",
        "//control/proto:admin",
        "//control/rpc:channel",
        "//control/rpc:gate",
        "//third_party:absl",
    ],
)

cc_library(
    name = "event_log",
    srcs = ["event_log.cc"],
    hdrs = ["event_log.h"],
    deps = [
        ":job_registry_options",
        ":json",
        "//control/proto:jobs",
        "//control/rpc:scope",
        "//third_party:absl",
    ],
)

cc_library(
    name = "job_metrics",
    srcs = ["job_metrics.cc"],
    hdrs = ["job_metrics.h"],
    deps = [
        ":job_registry",
        ":queries",
        "//base:release",
        "//control/coordinator:meetings",
        "//control/diagnosis:diagnose",
        "//metrics:report",
        "//third_party:absl",
    ],
)

cc_library(
    name = "orders",
    srcs = ["orders.cc"],
    hdrs = ["orders.h"],
    deps = [
        ":job_registry",
        ":limits",
        "//base:log",
        "//base:status",
        "//control/proto:jobs",
        "//third_party:absl",
    ],
)

cc_library(
    name = "queries",
    srcs = ["queries.cc"],
    hdrs = ["queries.h"],
    deps = [
        ":job_file",
        ":job_registry",
        "//base:log",
        "//base:status",
        "//base:text",
        "//control/coordinator:meetings",
        "//control/diagnosis:diagnose",
        "//control/proto:jobs",
        "//control/rpc:scope",
        "//third_party:absl",
    ],
)

cc_test(
    name = "job_registry_test",
    size = "small",
    srcs = [
        "job_file_test.cc",
        "job_registry_test.cc",
    ],
    deps = [
        ":job_file",
        ":job_registry",
        ":orders",
        ":queries",
        "//third_party:absl",
        "//third_party:gtest_main",
    ],
)
