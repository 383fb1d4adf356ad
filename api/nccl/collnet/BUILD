load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:api_and_above"])

cc_library(
    name = "choice",
    srcs = ["choice.cc"],
    hdrs = ["choice.h"],
    deps = [
        ":coll_group",
        "//base:log",
        "//base:text",
        "//collnet/plan:forecast",
        "//third_party:absl",
    ],
)

cc_library(
    name = "coll_group",
    srcs = ["coll_group.cc"],
    hdrs = ["coll_group.h"],
    deps = [
        ":extent",
        ":group_id",
        "//api/nccl:abi",
        "//api/nccl/runtime",
        "//api/nccl/runtime:monitor",
        "//base:log",
        "//base:signature",
        "//base:status",
        "//collnet:communicator",
        "//collnet:link_probe",
        "//collnet/plan:forecast",
        "//third_party:absl",
    ],
)

cc_library(
    name = "extent",
    hdrs = ["extent.h"],
    deps = ["//base:signature"],
)

cc_library(
    name = "group_id",
    hdrs = ["group_id.h"],
    deps = ["//transport:contact"],
)

cc_library(
    name = "plugin_tests",
    testonly = True,
    srcs = ["collnet_test.cc"],
    deps = [
        "//api/nccl/testing:host",
        "//base:signature",
        "//third_party:gtest",
    ],
    alwayslink = True,
)

cc_test(
    name = "extent_test",
    size = "small",
    srcs = ["extent_test.cc"],
    deps = [
        ":extent",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "tables",
    srcs = ["tables.cc"],
    deps = [
        ":choice",
        ":coll_group",
        "//api/nccl:abi",
        "//api/nccl:edge",
        "//api/nccl:properties",
        "//api/nccl/runtime",
        "//api/nccl/runtime:monitor",
        "//base:signature_check",
        "//base:status",
    ],
    alwayslink = True,
)
