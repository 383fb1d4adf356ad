load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:base_and_above"])

cc_library(
    name = "units",
    srcs = ["units.cc"],
    hdrs = ["units.h"],
    deps = [
        ":address",
        ":clock",
        "//third_party:absl",
    ],
)

cc_library(
    name = "text",
    srcs = ["text.cc"],
    hdrs = ["text.h"],
    deps = [
        ":clock",
        "//third_party:absl",
    ],
)

cc_library(
    name = "ticker",
    hdrs = ["ticker.h"],
    deps = [
        ":clock",
        "//third_party:absl",
    ],
)

cc_library(
    name = "release",
    hdrs = ["release.h"],
)

cc_library(
    name = "log",
    srcs = ["log.cc"],
    hdrs = ["log.h"],
    deps = ["//third_party:absl"],
)

cc_test(
    name = "base_test",
    size = "small",
    srcs = [
        "encoding_test.cc",
        "log_test.cc",
        "signature_check_test.cc",
        "versions_test.cc",
    ],
    deps = [
        ":encoding",
        ":log",
        ":signature_check",
        ":versions",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "signature",
    srcs = ["signature.cc"],
    hdrs = [
        "shape.h",
        "signature.h",
    ],
    deps = ["//third_party:absl"],
)

cc_library(
    name = "queue",
    hdrs = ["queue.h"],
)

cc_library(
    name = "status",
    srcs = ["status.cc"],
    hdrs = ["status.h"],
    deps = ["//third_party:absl"],
)

cc_library(
    name = "bytes",
    hdrs = ["bytes.h"],
)

cc_library(
    name = "clock",
    hdrs = ["clock.h"],
)

cc_library(
    name = "encoding",
    hdrs = ["encoding.h"],
)

cc_library(
    name = "fd",
    srcs = ["fd.cc"],
    hdrs = ["fd.h"],
)

cc_library(
    name = "memory",
    srcs = ["memory.cc"],
    hdrs = ["memory.h"],
    deps = [
        ":fd",
        ":status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "unix_socket",
    srcs = ["unix_socket.cc"],
    hdrs = ["unix_socket.h"],
    deps = [
        ":fd",
        ":status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    deps = [
        ":process",
        "//third_party:absl",
    ],
)

cc_library(
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    deps = ["//third_party:absl"],
)

exports_files([
    "shape.h",
    "signature.h",
])

cc_library(
    name = "signature_check",
    srcs = ["signature_check.cc"],
    hdrs = ["signature_check.h"],
    deps = [
        ":signature",
        ":status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "versions",
    hdrs = ["versions.h"],
    deps = ["//third_party:absl"],
)

cc_library(
    name = "headroom",
    srcs = ["headroom.cc"],
    hdrs = ["headroom.h"],
    deps = [
        ":fd",
        ":memory",
        ":process",
        ":status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "parent",
    srcs = ["parent.cc"],
    hdrs = ["parent.h"],
)
