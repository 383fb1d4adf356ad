load("//third_party:cc.bzl", "cc_binary", "cc_library")

package(default_visibility = ["//:api_and_above"])

cc_library(
    name = "weft_h",
    hdrs = ["weft.h"],
    includes = ["."],
)

cc_library(
    name = "errors",
    srcs = ["errors.cc"],
    hdrs = ["errors.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":weft_h",
        "//base:log",
        "//third_party:absl",
    ],
)

cc_library(
    name = "arguments",
    srcs = ["arguments.cc"],
    hdrs = ["arguments.h"],
    visibility = ["//visibility:private"],
    deps = [
        "//base:signature",
        "//base:signature_check",
        "//base:status",
        "//collnet:request",
        "//third_party:absl",
    ],
)

cc_library(
    name = "member",
    srcs = [
        "config.cc",
        "config.h",
        "member.cc",
        "operation.cc",
        "process_state.cc",
    ],
    hdrs = [
        "member.h",
        "operation.h",
        "process_state.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":errors",
        ":sidecar_plane",
        ":weft_h",
        "//base:signature",
        "//base:signature_check",
        "//base:status",
        "//base:units",
        "//collnet:group_options",
        "//collnet:process_wide",
        "//collnet:settings",
        "//collnet/agent",
        "//collnet/agent:conventions",
        "//collnet/cuda:device_memory",
        "//collnet/cuda:streamer",
        "//control/client:data_plane",
        "//control/client:local_plane",
        "//control/client:rendezvous",
        "//third_party:absl",
        "//transport:host",
    ],
)

# For libweft.so, and for tests that link protos of their own, which must not be defined twice.
cc_library(
    name = "api",
    srcs = [
        "calls.cc",
        "handles.h",
        "weft.cc",
    ],
    deps = [
        ":arguments",
        ":errors",
        ":member",
        ":weft_h",
        "//base:bytes",
        "//base:release",
        "//base:status",
        "//collnet:request",
        "//third_party:absl",
    ],
    alwayslink = True,
)

cc_library(
    name = "sidecar_plane",
    srcs = [
        "parcels.cc",
        "parcels.h",
        "sidecar_plane.cc",
    ],
    hdrs = ["sidecar_plane.h"],
    deps = [
        "//base:bytes",
        "//base:encoding",
        "//base:memory",
        "//base:status",
        "//base:unix_socket",
        "//collnet:settings",
        "//collnet/agent",
        "//collnet/fifo:producer",
        "//control/client:data_plane",
        "//third_party:absl",
        "//transport/loop",
    ],
)

cc_binary(
    name = "libweft.so",
    linkopts = [
        "-Wl,-soname,libweft.so",
        "-Wl,--version-script,$(location exports.lds)",
        # Threads and fork handlers may still run this code after a dlclose.
        "-Wl,-z,nodelete",
    ],
    linkshared = True,
    deps = [
        "exports.lds",
        ":api",
    ],
)

# What a program depends on: the header and the shared library, as users get them.
cc_library(
    name = "weft",
    srcs = [":libweft.so"],
    deps = [":weft_h"],
)
