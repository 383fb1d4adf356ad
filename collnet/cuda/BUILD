load("//third_party:cuda.bzl", "cuda_library")

package(default_visibility = ["//:collnet_and_above"])

cuda_library(
    name = "fifo_kernel",
    src = "fifo_kernel.cu",
    hdrs = ["fifo_kernel.h"],
    includes = [
        "wait.cuh",
        "//collnet/fifo:cut.h",
        "//collnet/fifo:layout.h",
        "//metrics:signature.h",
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
        "//collnet/fifo:layout.h",
        "//metrics:signature.h",
    ],
    deps = [
        "//collnet/fifo:layout",
        "//metrics:signature",
    ],
)

cc_library(
    name = "runtime",
    srcs = ["runtime.cc"],
    hdrs = ["runtime.h"],
    deps = [
        "//third_party:absl",
        "//third_party:cudart",
        "//transport/os:status",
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
        "//transport/os:clock",
        "//transport/os:status",
    ],
)

cc_library(
    name = "device_memory",
    srcs = ["device_memory.cc"],
    hdrs = ["device_memory.h"],
    deps = [
        ":runtime",
        "//third_party:absl",
        "//third_party:cudart",
        "//transport/os:status",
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
        "//metrics:log",
        "//third_party:absl",
        "//transport/os:status",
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
        "//collnet/fifo:lines",
        "//collnet/fifo:port",
        "//metrics:signature",
        "//third_party:absl",
        "//transport/os:fd",
        "//transport/os:status",
    ],
)

cc_library(
    name = "group_access",
    hdrs = ["group_access.h"],
    deps = [
        "//collnet/fifo:layout",
        "//metrics:signature",
        "//third_party:absl",
    ],
)
