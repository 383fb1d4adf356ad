package(
    default_testonly = True,
    default_visibility = ["//:collnet_and_above"],
)

cc_library(
    name = "job",
    srcs = ["job.cc"],
    hdrs = ["job.h"],
    deps = [
        "//collnet/nccl:abi",
        "//third_party:gtest",
        "//transport/os:clock",
    ],
)

cc_library(
    name = "host",
    srcs = ["host.cc"],
    hdrs = ["host.h"],
    data = ["//collnet/nccl:libnccl-net-weft.so"],
    linkopts = ["-ldl"],
    deps = [
        ":job",
        "//collnet/nccl:abi",
        "//metrics:signature",
        "//third_party:gtest",
    ],
)

cc_binary(
    name = "load",
    srcs = ["load.c"],
    linkopts = ["-ldl"],
)
