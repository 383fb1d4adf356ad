load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "accounts",
    srcs = ["accounts.cc"],
    hdrs = ["accounts.h"],
    deps = [
        ":document",
        ":https",
        "//base:clock",
        "//base:log",
        "//base:status",
        "//control/admin:json",
        "//control/rpc:address",
        "//control/rpc:credentials",
        "//third_party:absl",
    ],
)

cc_library(
    name = "document",
    srcs = ["document.cc"],
    hdrs = ["document.h"],
    deps = [
        "//base:status",
        "//third_party:absl",
        "//third_party:protobuf",
    ],
)

cc_library(
    name = "https",
    srcs = ["https.cc"],
    hdrs = ["https.h"],
    deps = [
        "//base:process",
        "//base:status",
        "//control/rpc:address",
        "//third_party:absl",
        "//third_party:httplib",
    ],
)

cc_library(
    name = "injection",
    srcs = ["injection.cc"],
    hdrs = ["injection.h"],
    deps = [
        ":document",
        "//base:status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "webhook",
    srcs = ["webhook.cc"],
    hdrs = ["webhook.h"],
    deps = [
        ":document",
        ":injection",
        "//base:log",
        "//base:status",
        "//control/admin:json",
        "//metrics:report",
        "//third_party:absl",
    ],
)

cc_test(
    name = "kubernetes_test",
    size = "small",
    srcs = [
        "accounts_test.cc",
        "injection_test.cc",
    ],
    deps = [
        ":accounts",
        ":injection",
        "//third_party:absl",
        "//third_party:gtest_main",
    ],
)
