package(default_visibility = ["//:metrics_and_above"])

cc_library(
    name = "version",
    hdrs = ["version.h"],
)

cc_library(
    name = "log",
    srcs = ["log.cc"],
    hdrs = ["log.h"],
    deps = ["//third_party:absl"],
)

cc_test(
    name = "log_test",
    size = "small",
    srcs = ["log_test.cc"],
    deps = [
        ":log",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "signature",
    srcs = ["signature.cc"],
    hdrs = ["signature.h"],
    deps = ["//third_party:absl"],
)

cc_library(
    name = "group_observer",
    hdrs = ["group_observer.h"],
    deps = [":signature"],
)

cc_library(
    name = "report",
    hdrs = ["report.h"],
)

cc_library(
    name = "exporter",
    srcs = ["exporter.cc"],
    hdrs = ["exporter.h"],
    deps = [
        ":log",
        ":report",
        "//third_party:absl",
        "//third_party:prometheus",
    ],
)

exports_files(["signature.h"])
