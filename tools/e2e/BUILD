load("//third_party:cc.bzl", "cc_library", "cc_test")
load("//tools/dev:python_test.bzl", "python_test")

package(
    default_testonly = True,
    default_visibility = ["//:tools_and_above"],
)

cc_library(
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    deps = [
        "//base:clock",
        "//base:fd",
        "//third_party:absl",
    ],
)

cc_library(
    name = "services",
    srcs = ["services.cc"],
    hdrs = ["services.h"],
    data = [
        "//tools/weftctl",
        "//tools/weftd",
    ],
    deps = [
        ":process",
        "//base:fd",
        "//third_party:absl",
    ],
)

cc_test(
    name = "run_test",
    size = "small",
    srcs = ["run_test.cc"],
    deps = [
        ":services",
        "//third_party:gtest_main",
    ],
)

cc_test(
    name = "rendezvous_test",
    size = "small",
    srcs = ["rendezvous_test.cc"],
    deps = [
        ":services",
        "//control/client:rendezvous",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "ranks",
    srcs = ["ranks.cc"],
    hdrs = ["ranks.h"],
    deps = [
        ":process",
        ":services",
        "//api/c:weft",
        "//api/c:weft_h",
        "//third_party:absl",
        "//third_party:gtest",
    ],
)

cc_test(
    name = "collectives_test",
    size = "medium",
    srcs = ["collectives_test.cc"],
    deps = [
        ":ranks",
        "//collnet/kernels:reference",
        "//third_party:absl",
        "//third_party:gtest_main",
    ],
)

[cc_test(
    name = name,
    size = "medium",
    srcs = [name + ".cc"],
    deps = [
        ":ranks",
        "//third_party:gtest_main",
    ],
) for name in [
    "large_test",
    "lifetime_test",
    "misuse_test",
]]

cc_test(
    name = "reducers_test",
    size = "medium",
    srcs = ["reducers_test.cc"],
    data = ["//tools/bench:weft-bench"],
    env = {
        "WEFT_IFNAME": "lo",
        "WEFT_LANES": "fabric",
    },
    deps = [
        ":services",
        "//api/c:api",
        "//api/c:weft_h",
        "//collnet:news_box",
        "//collnet/kernels:reference",
        "//control/proto:reducers",
        "//control/rpc:caller",
        "//control/sidecar:lease_relay",
        "//third_party:absl",
        "//third_party:gtest_main",
    ],
)

filegroup(
    name = "fixture",
    srcs = [
        "fixture.py",
        "//tools/lab:deployment",
    ],
)

[python_test(
    name = name,
    size = "medium",
    data = [":fixture"] + data,
) for name, data in {
    "callers_test": [
        "//tools/compare:modules",
        "//tools/lab:group",
    ],
    "calls_test": ["caller.py"],
    "compression_test": ["//tools/lab:group"],
    "conformance_test": [
        "//api/nccl:plugin_test",
        "//tools/bench:weft-bench",
        "//transport/port:port_test",
        "//transport/testing/strict:libstrict-fi.so",
    ],
    "exec_test": ["//tools/lab:group"],
    "faults_test": [
        "soak.py",
        "//transport/testing/strict:libstrict-fi.so",
    ],
    "gain_test": [
        "bystander.py",
        "//tools/lab:group",
    ],
    "leases_test": ["//tools/lab:group"],
    "links_test": [],
    "rates_test": ["//tools/lab:group"],
    "reach_test": ["//tools/lab:wiring"],
    "restarts_test": [],
    "scenarios_test": ["//tools/lab:scenarios"],
    "security_test": [],
    "monitoring_test": [
        "//:docs/metrics.md",
        "//metrics/monitoring",
        "//tools/lab:group",
    ],
    "nodes_test": [
        "caller.py",
        "//tools/bench:weft-bench",
    ],
    "progress_test": ["//tools/bench:weft-bench"],
    "setups_test": ["//tools/lab:setups"],
    "shortage_test": ["//tools/lab:group"],
    "sidecar_test": [],
    "stalls_test": ["//tools/lab:wiring"],
    "verdicts_test": [],
    "weftctl_test": [
        "//api/nccl:libnccl-net-weft.so",
        "//transport/testing:libcuda.so.1",
    ],
}.items()]
