load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "attempts",
    srcs = ["attempts.cc"],
    hdrs = ["attempts.h"],
    deps = ["//control/proto:jobs"],
)

cc_library(
    name = "diagnose",
    srcs = [
        "diagnose.cc",
        "ends.cc",
        "mismatch.cc",
        "scene.cc",
        "scene.h",
        "silence.cc",
        "stragglers.cc",
        "waits.cc",
    ],
    hdrs = ["diagnose.h"],
    deps = [
        "//base:text",
        "//control/proto:jobs",
        "//third_party:absl",
    ],
)

cc_test(
    name = "diagnose_test",
    srcs = ["diagnose_test.cc"],
    deps = [
        ":attempts",
        ":diagnose",
        "//third_party:absl",
        "//third_party:gtest_main",
    ],
)
