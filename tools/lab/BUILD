load("//third_party:cc.bzl", "cc_binary")
load("//tools/dev:python_test.bzl", "python_test")

package(default_visibility = ["//:tools_and_above"])

filegroup(
    name = "network",
    srcs = ["network.py"],
)

filegroup(
    name = "deployment",
    srcs = [
        "confinement.py",
        "deployment.py",
        "process.py",
        "programs.py",
        "puppet.py",
        ":network",
        "//api/c:libweft.so",
        "//tools/dev:workspace.py",
        "//tools/weftctl",
        "//tools/weftd",
    ],
)

# Jobs of each kind of rank.
filegroup(
    name = "group",
    srcs = [
        "collnet_puppet.py",
        "group.py",
        "nccl_proxy.py",
        "nccl_puppet.py",
        "net_puppet.py",
        "plugin_puppet.py",
        "samples.py",
        ":deployment",
        "//api/nccl:libnccl-net-weft.so",
    ],
)

filegroup(
    name = "wiring",
    srcs = [
        "layout.py",
        "wiring.py",
        ":group",
    ],
)

filegroup(
    name = "setups",
    srcs = [
        "setups.py",
        ":wiring",
        "//tools/compare:modules",
    ],
)

# Things that happen to jobs, with the true verdict for each.
filegroup(
    name = "scenarios",
    srcs = [
        "scenarios.py",
        "stage.py",
        "truth.py",
        ":group",
    ],
)

cc_binary(
    name = "bare_sockets",
    srcs = ["bare_sockets.cc"],
    # It is the floor for Weft's CPU time, so its sums must be unrolled and vectorised.
    copts = ["-O3"],
    linkopts = ["-pthread"],
)

python_test(
    name = "fast_links_test",
    size = "medium",
    data = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ) + [
        ":bare_sockets",
        "//api/nccl:libnccl-net-weft.so",
        "//tools/bench:weft-bench",
        "//tools/compare:modules",
        "//tools/e2e:fixture",
        "//tools/gpu:jobs",
    ],
)

python_test(
    name = "network_test",
    data = [":network"],
)
