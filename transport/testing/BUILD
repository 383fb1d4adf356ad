load("//third_party:cc.bzl", "cc_binary", "cc_library")

package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "simulation",
    testonly = True,
    srcs = [
        "simulated_port.cc",
        "simulation.cc",
    ],
    hdrs = [
        "simulated_port.h",
        "simulation.h",
    ],
    deps = [
        "//base:clock",
        "//third_party:absl",
        "//transport:network",
        "//transport/channel:fabric_channel",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "known_leaks",
    testonly = True,
    srcs = ["known_leaks.cc"],
    alwayslink = True,
)

cc_binary(
    name = "libcuda.so.1",
    testonly = True,
    srcs = ["fake_nvidia.c"],
    linkopts = ["-Wl,-soname,libcuda.so.1"],
    linkshared = True,
)
