"""Runs Python tests with the system's interpreter, since rules_python needs downloads."""

def python_test(name, data = [], size = "small", **kwargs):
    """A test of the unittest cases in NAME.py.

    Args:
      name: the test's name, and its module's.
      data: the modules that it imports and the programs that it runs.
      size: as for any test.
      **kwargs: passed to sh_test.
    """
    native.sh_test(
        name = name,
        size = size,
        srcs = ["//tools/dev:python_test.sh"],
        args = [native.package_name().replace("/", ".") + "." + name],
        data = data + [name + ".py", "//tools/dev:run_unittest.py"],
        **kwargs
    )
