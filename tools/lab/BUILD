load("//tools/dev:python_test.bzl", "python_test")

package(default_visibility = ["//:tools_and_above"])

filegroup(
    name = "network",
    srcs = ["network.py"],
)

python_test(
    name = "network_test",
    data = [":network"],
)
