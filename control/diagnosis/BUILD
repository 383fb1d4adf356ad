load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "attempts",
    srcs = ["attempts.cc"],
    hdrs = ["attempts.h"],
    deps = [
        "//collnet/agent:conventions",
        "//control/proto:jobs",
    ],
)

cc_library(
    name = "diagnose",
    srcs = [
        "diagnose.cc",
        "ends.cc",
        "gain.cc",
        "links.cc",
        "mismatch.cc",
        "reducers.cc",
        "scene.cc",
        "scene.h",
        "silence.cc",
        "stragglers.cc",
        "tally.cc",
        "tally.h",
        "unmet.cc",
        "waits.cc",
    ],
    hdrs = [
        "diagnose.h",
        "gain.h",
    ],
    deps = [
        "//base:text",
        "//collnet/agent:conventions",
        "//control/proto:jobs",
        "//third_party:absl",
    ],
)

cc_test(
    name = "diagnose_test",
    srcs = [
        "diagnose_test.cc",
        "gain_test.cc",
    ],
    deps = [
        ":attempts",
        ":diagnose",
        "//collnet/agent:conventions",
        "//third_party:absl",
        "//third_party:gtest_main",
    ],
)
