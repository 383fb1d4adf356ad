load(":python_test.bzl", "python_test")

exports_files(
    [
        "python_test.sh",
        "run_unittest.py",
        "workspace.py",
    ],
    visibility = ["//:metrics_and_above"],
)

python_test(
    name = "count_tests_test",
    data = ["count_tests.py"],
)
