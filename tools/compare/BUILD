load("//tools/dev:python_test.bzl", "python_test")

filegroup(
    name = "modules",
    srcs = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ),
    visibility = ["//:tools_and_above"],
)

python_test(
    name = "job_test",
    data = [
        "job.py",
        "//tools/lab:network",
    ],
)
