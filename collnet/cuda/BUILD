load("//third_party:cc.bzl", "cc_binary", "cc_library", "cc_test")
load("//third_party:cuda.bzl", "cuda_library")

package(default_visibility = ["//:collnet_and_above"])

cuda_library(
    name = "fifo_kernel",
    src = "fifo_kernel.cu",
    hdrs = ["fifo_kernel.h"],
    includes = [
        "wait.cuh",
        "//base:shape.h",
        "//base:signature.h",
        "//collnet/fifo:cut.h",
        "//collnet/fifo:layout.h",
    ],
    deps = ["//collnet/fifo:cut"],
)

cuda_library(
    name = "ipc_kernels",
    src = "ipc_kernels.cu",
    hdrs = ["ipc_kernels.h"],
    includes = [
        "formats.cuh",
        "wait.cuh",
        "//base:shape.h",
        "//base:signature.h",
        "//collnet/fifo:layout.h",
    ],
    deps = [
        "//base:signature",
        "//collnet/fifo:layout",
    ],
)

cc_library(
    name = "runtime",
    srcs = ["runtime.cc"],
    hdrs = ["runtime.h"],
    deps = [
        "//base:status",
        "//third_party:absl",
        "//third_party:cudart",
    ],
)

# It skips itself where there is no GPU. tools/gpu runs it where there is one.
cc_test(
    name = "kernels_test",
    size = "small",
    srcs = ["kernels_test.cc"],
    tags = ["gpu"],
    deps = [
        ":device_memory",
        ":ipc_kernels",
        ":runtime",
        "//collnet/kernels:reference",
        "//third_party:gtest_main",
    ],
)

cc_binary(
    name = "reduce_benchmark",
    srcs = ["reduce_benchmark.cc"],
    tags = ["gpu"],
    deps = [
        ":device_memory",
        ":ipc_kernels",
        ":runtime",
        "//base:clock",
        "//base:status",
    ],
)

cc_library(
    name = "device_memory",
    srcs = ["device_memory.cc"],
    hdrs = ["device_memory.h"],
    deps = [
        ":runtime",
        "//base:status",
        "//third_party:absl",
        "//third_party:cudart",
    ],
)

cc_library(
    name = "ipc_lane",
    srcs = ["ipc_lane.cc"],
    hdrs = ["ipc_lane.h"],
    deps = [
        ":group_access",
        ":ipc_kernels",
        ":runtime",
        "//base:log",
        "//base:signature",
        "//base:status",
        "//third_party:absl",
        "//transport/planner",
    ],
)

cc_library(
    name = "streamer",
    srcs = ["streamer.cc"],
    hdrs = ["streamer.h"],
    deps = [
        ":fifo_kernel",
        ":group_access",
        ":ipc_lane",
        ":runtime",
        ":stager",
        "//base:clock",
        "//base:fd",
        "//base:signature",
        "//base:status",
        "//collnet/fifo:end",
        "//collnet/fifo:lines",
        "//third_party:absl",
    ],
)

cc_library(
    name = "group_access",
    hdrs = ["group_access.h"],
    deps = [
        "//base:signature",
        "//collnet:request",
        "//collnet/fifo:layout",
        "//third_party:absl",
    ],
)

cc_library(
    name = "stager",
    srcs = ["stager.cc"],
    hdrs = ["stager.h"],
    deps = [
        ":fifo_kernel",
        ":group_access",
        ":runtime",
        "//base:memory",
        "//base:status",
        "//collnet:request",
        "//third_party:absl",
        "//third_party:cudart",
    ],
)
