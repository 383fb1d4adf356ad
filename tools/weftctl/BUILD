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
        "doctor.cc",
        "dump.cc",
        "jobs.cc",
        "lanes.cc",
        "main.cc",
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
        ":globals",
        ":keeper",
        ":table",
        "//collnet:communicator",
        "//collnet:group_options",
        "//collnet:settings",
        "//collnet/nccl:provider_rule",
        "//collnet/plan:forecast",
        "//control:text",
        "//control/admin:client",
        "//control/admin:json",
        "//control/coordinator",
        "//control/diagnosis:diagnose",
        "//control/proto:reducers",
        "//control/reducer",
        "//control/rpc:caller",
        "//control/rpc:gate",
        "//control/sidecar",
        "//metrics:log",
        "//metrics:version",
        "//third_party:absl",
        "//third_party:protobuf",
        "//tools/cli:command",
        "//tools/cli:daemon",
        "//transport:host",
        "//transport:rail_plan",
        "//transport/os:process",
        "//transport/os:status",
    ],
)

cc_library(
    name = "admin",
    srcs = ["admin.cc"],
    hdrs = ["admin.h"],
    deps = [
        ":globals",
        "//collnet:settings",
        "//collnet/agent:messages",
        "//control/admin:client",
        "//control/proto:jobs",
        "//metrics:log",
        "//third_party:absl",
        "//tools/cli:command",
        "//transport/os:status",
        "//transport/os:unix_socket",
    ],
)

cc_library(
    name = "globals",
    hdrs = ["globals.h"],
    deps = ["//transport/os:clock"],
)

cc_library(
    name = "table",
    srcs = ["table.cc"],
    hdrs = ["table.h"],
    deps = ["//metrics:log"],
)
