load("//third_party:cc.bzl", "cc_binary", "cc_library", "cc_test")

package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "blocks",
    srcs = [
        "int8_blocks.cc",
        "lossless_blocks.cc",
    ],
    hdrs = ["blocks.h"],
    visibility = ["//visibility:private"],
    deps = [
        "//base:signature",
        "//collnet/kernels:formats",
        "//collnet/kernels:targets",
        "//third_party:highway",
    ],
)

cc_library(
    name = "codec",
    srcs = ["codec.cc"],
    hdrs = ["codec.h"],
    deps = [
        ":blocks",
        "//base:bytes",
        "//base:signature",
        "//collnet/kernels:float_mode",
    ],
)

cc_library(
    name = "samples",
    testonly = True,
    hdrs = ["samples.h"],
    deps = [
        "//base:signature",
        "//collnet/kernels:reference",
    ],
)

cc_test(
    name = "codec_test",
    size = "small",
    srcs = ["codec_test.cc"],
    deps = [
        ":codec",
        ":samples",
        "//base/testing:golden",
        "//collnet/kernels:reference",
        "//third_party:gtest_main",
        "//third_party:highway",
    ],
)

cc_library(
    name = "codec_fuzz",
    testonly = True,
    srcs = ["codec_fuzz.cc"],
    tags = ["fuzz"],
    deps = [":codec"],
)

cc_binary(
    name = "codec_benchmark",
    testonly = True,
    srcs = ["codec_benchmark.cc"],
    deps = [
        ":codec",
        ":samples",
        "//third_party:benchmark",
    ],
)
