load("//third_party:cc.bzl", "cc_library")

package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "loop",
    srcs = ["loop.cc"],
    hdrs = ["loop.h"],
    deps = [
        ":slack",
        ":task",
        "//base:clock",
        "//base:fd",
        "//base:process",
        "//base:status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "task",
    hdrs = ["task.h"],
    deps = ["//base:clock"],
)

cc_library(
    name = "mailbox",
    hdrs = ["mailbox.h"],
    deps = [
        ":task",
        "//base:fd",
    ],
)

cc_library(
    name = "slack",
    hdrs = ["slack.h"],
    deps = ["//base:clock"],
)

cc_test(
    name = "slack_test",
    size = "small",
    srcs = ["slack_test.cc"],
    deps = [
        ":slack",
        "//third_party:gtest_main",
    ],
)
