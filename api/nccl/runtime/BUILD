load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:api_and_above"])

cc_library(
    name = "monitor",
    srcs = ["monitor.cc"],
    hdrs = ["monitor.h"],
    deps = [
        ":place",
        ":runtime",
        "//base:log",
        "//metrics/page:writer",
        "//third_party:absl",
    ],
)

cc_library(
    name = "provider_rule",
    srcs = ["provider_rule.cc"],
    hdrs = ["provider_rule.h"],
    deps = [
        "//collnet:settings",
        "//third_party:absl",
        "//transport/discovery",
    ],
)

cc_library(
    name = "runtime",
    srcs = ["runtime.cc"],
    hdrs = ["runtime.h"],
    deps = [
        ":devices",
        ":provider_rule",
        "//base:log",
        "//base:status",
        "//collnet:process_wide",
        "//collnet:settings",
        "//collnet/agent",
        "//collnet/agent:conventions",
        "//third_party:absl",
        "//transport:host",
    ],
)

cc_library(
    name = "place",
    hdrs = ["place.h"],
)

cc_library(
    name = "devices",
    srcs = ["devices.cc"],
    hdrs = ["devices.h"],
    deps = [
        "//api/nccl:abi",
        "//third_party:absl",
        "//transport/discovery",
        "//transport/port:rail_plan",
    ],
)

cc_test(
    name = "provider_rule_test",
    size = "small",
    srcs = ["provider_rule_test.cc"],
    deps = [
        ":provider_rule",
        "//third_party:gtest_main",
    ],
)
