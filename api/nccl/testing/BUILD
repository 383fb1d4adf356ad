load("//third_party:cc.bzl", "cc_binary", "cc_library")

package(
    default_testonly = True,
    default_visibility = ["//:api_and_above"],
)

cc_library(
    name = "job",
    srcs = ["job.cc"],
    hdrs = ["job.h"],
    deps = [
        "//api/nccl:abi",
        "//base:clock",
        "//third_party:gtest",
    ],
)

cc_library(
    name = "host",
    srcs = ["host.cc"],
    hdrs = ["host.h"],
    data = ["//api/nccl:libnccl-net-weft.so"],
    linkopts = ["-ldl"],
    deps = [
        ":job",
        "//api/nccl:abi",
        "//base:signature",
        "//third_party:gtest",
    ],
)

cc_binary(
    name = "load",
    srcs = ["load.c"],
    linkopts = ["-ldl"],
)
