load("//tools/dev:python_test.bzl", "python_test")

package(default_visibility = ["//:tools_and_above"])

filegroup(
    name = "network",
    srcs = ["network.py"],
)

filegroup(
    name = "deployment",
    srcs = [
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

python_test(
    name = "network_test",
    data = [":network"],
)
