load("//third_party:cc.bzl", "cc_binary", "cc_library", "cc_test")

package(
    default_testonly = True,
    default_visibility = ["//:transport_and_above"],
)

cc_library(
    name = "fake_gpu",
    srcs = ["fake_gpu.cc"],
    hdrs = ["fake_gpu.h"],
)

cc_library(
    name = "profile",
    hdrs = ["profile.h"],
    deps = ["//third_party:libfabric"],
)

# libfabric loads every lib*-fi.so in FI_PROVIDER_PATH.
cc_binary(
    name = "libstrict-fi.so",
    srcs = [
        "completion_queue.cc",
        "completion_queue.h",
        "domain.cc",
        "domain.h",
        "endpoint.cc",
        "endpoint.h",
        "event_queue.cc",
        "event_queue.h",
        "provider.cc",
        "report.cc",
        "report.h",
        "transfer.cc",
        "wire.cc",
        "wire.h",
    ],
    linkopts = ["-ldl"],
    linkshared = True,
    deps = [
        ":fake_gpu",
        ":profile",
        "//third_party:libfabric",
    ],
)

cc_test(
    name = "strict_test",
    size = "small",
    srcs = [
        "behaviour_test.cc",
        "rig.cc",
        "rig.h",
        "violations_test.cc",
    ],
    data = [":libstrict-fi.so"],
    env = {
        # The rig leaves its objects open.
        "ASAN_OPTIONS": "detect_leaks=0",
        "FI_PROVIDER": "strict",
        "FI_PROVIDER_PATH": "transport/testing/strict",
    },
    deps = [
        ":fake_gpu",
        ":profile",
        "//third_party:gtest_main",
        "//third_party:libfabric",
    ],
)
