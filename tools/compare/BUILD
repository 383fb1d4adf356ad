load("//tools/dev:python_test.bzl", "python_test")

python_test(
    name = "job_test",
    data = [
        "job.py",
        "//tools/lab:network",
    ],
)
