load("//third_party:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "machine",
    srcs = ["machine.cc"],
    hdrs = ["machine.h"],
    visibility = ["//transport:__subpackages__"],
    deps = [
        "//base:address",
        "//base:fd",
        "//base:status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "discovery",
    srcs = [
        "choice.cc",
        "choice.h",
        "discovery.cc",
        "interface_filter.cc",
        "interface_filter.h",
    ],
    hdrs = ["discovery.h"],
    visibility = ["//:transport_and_above"],
    deps = [
        ":libfabric",
        ":machine",
        ":topology",
        "//base:address",
        "//base:status",
        "//third_party:absl",
        "//third_party:libfabric",
    ],
)

cc_test(
    name = "discovery_test",
    size = "small",
    srcs = [
        "choice_test.cc",
        "discovery_test.cc",
        "topology_test.cc",
    ],
    deps = [
        ":discovery",
        ":machine",
        ":topology",
        "//third_party:absl",
        "//third_party:gtest_main",
        "//third_party:libfabric",
    ],
)

cc_library(
    name = "topology",
    srcs = ["topology.cc"],
    hdrs = ["topology.h"],
    deps = [
        "//base:log",
        "//base:status",
        "//third_party:absl",
        "//third_party:hwloc",
    ],
)

cc_library(
    name = "mapped_gpu",
    srcs = ["mapped_gpu.cc"],
    hdrs = ["mapped_gpu.h"],
    visibility = ["//:transport_and_above"],
)

cc_test(
    name = "mapped_gpu_test",
    srcs = ["mapped_gpu_test.cc"],
    deps = [
        ":mapped_gpu",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "libfabric",
    srcs = ["libfabric.cc"],
    hdrs = ["libfabric.h"],
    # No symbol needs the library, but it is the last resort, and the package renames it.
    linkopts = [
        "-Wl,--push-state,--no-as-needed,-lfabric,--pop-state",
        "-ldl",
    ],
    deps = [
        ":machine",
        "//third_party:absl",
        "//third_party:libfabric",
    ],
    alwayslink = True,
)
