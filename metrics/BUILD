load("//third_party:cc.bzl", "cc_library")

package(default_visibility = ["//:metrics_and_above"])

cc_library(
    name = "group_observer",
    hdrs = ["group_observer.h"],
    deps = [
        ":codec_bytes",
        "//base:signature",
    ],
)

cc_library(
    name = "report",
    hdrs = ["report.h"],
)

cc_library(
    name = "exporter",
    srcs = [
        "exporter.cc",
        "patient_accept.cc",
    ],
    hdrs = ["exporter.h"],
    deps = [
        ":report",
        "//base:log",
        "//third_party:absl",
        "//third_party:prometheus",
    ],
    alwayslink = True,
)

cc_library(
    name = "codec_bytes",
    hdrs = ["codec_bytes.h"],
)

cc_library(
    name = "codec_series",
    srcs = ["codec_series.cc"],
    hdrs = ["codec_series.h"],
    deps = [
        ":codec_bytes",
        ":report",
    ],
)
