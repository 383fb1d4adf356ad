load("//third_party:cc.bzl", "cc_binary", "cc_library")

package(default_visibility = ["//:tools_and_above"])

cc_library(
    name = "keeper",
    srcs = ["keeper.cc"],
    hdrs = ["keeper.h"],
    deps = [
        ":child",
        "//base:clock",
        "//base:encoding",
        "//base:fd",
        "//base:log",
        "//base:parent",
        "//base:status",
        "//base:unix_socket",
        "//third_party:absl",
    ],
)

cc_binary(
    name = "weftctl",
    srcs = [
        "doctor.cc",
        "dump.cc",
        "exec.cc",
        "finding.h",
        "gain.cc",
        "gain.h",
        "jobs.cc",
        "lanes.cc",
        "main.cc",
        "nvidia_checks.cc",
        "nvidia_checks.h",
        "plan.cc",
        "probe.cc",
        "reducers.cc",
        "run.cc",
        "status.cc",
        "token.cc",
        "verbs.h",
    ],
    linkopts = ["-ldl"],
    deps = [
        ":admin",
        ":child",
        ":globals",
        ":host_sidecar",
        ":keeper",
        ":table",
        "//api/nccl/runtime:provider_rule",
        "//base:log",
        "//base:process",
        "//base:release",
        "//base:status",
        "//base:text",
        "//base:units",
        "//collnet:communicator",
        "//collnet:group_options",
        "//collnet:settings",
        "//collnet/plan:budget",
        "//collnet/plan:forecast",
        "//control/admin:client",
        "//control/admin:json",
        "//control/coordinator",
        "//control/diagnosis:diagnose",
        "//control/proto:reducers",
        "//control/reducer",
        "//control/rpc:address",
        "//control/rpc:caller",
        "//control/rpc:gate",
        "//control/sidecar",
        "//third_party:absl",
        "//third_party:protobuf",
        "//tools/cli:command",
        "//tools/cli:daemon",
        "//transport:host",
        "//transport/port:rail_plan",
    ],
)

cc_library(
    name = "admin",
    srcs = ["admin.cc"],
    hdrs = ["admin.h"],
    deps = [
        ":globals",
        ":host_sidecar",
        "//base:log",
        "//base:status",
        "//base:unix_socket",
        "//collnet:settings",
        "//collnet/agent:messages",
        "//control/admin:client",
        "//control/proto:jobs",
        "//third_party:absl",
        "//tools/cli:command",
    ],
)

cc_library(
    name = "globals",
    hdrs = ["globals.h"],
    deps = ["//base:clock"],
)

cc_library(
    name = "table",
    srcs = ["table.cc"],
    hdrs = ["table.h"],
    deps = ["//base:log"],
)

cc_library(
    name = "child",
    srcs = ["child.cc"],
    hdrs = ["child.h"],
    deps = [
        "//base:log",
        "//base:status",
    ],
)

cc_library(
    name = "host_sidecar",
    srcs = ["host_sidecar.cc"],
    hdrs = ["host_sidecar.h"],
    deps = [
        "//base:clock",
        "//base:fd",
        "//base:log",
        "//base:status",
        "//base:unix_socket",
        "//collnet:settings",
        "//collnet/agent:messages",
        "//control/sidecar",
        "//third_party:absl",
        "//tools/cli:daemon",
    ],
)
