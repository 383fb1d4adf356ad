package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "weft_h",
    hdrs = ["weft.h"],
    includes = ["."],
)

cc_library(
    name = "rendezvous",
    srcs = ["rendezvous.cc"],
    hdrs = ["rendezvous.h"],
    deps = [
        "//control:text",
        "//control/proto:rendezvous",
        "//control/rpc:channel",
        "//metrics:log",
        "//third_party:absl",
        "//transport:contact",
        "//transport/os:clock",
        "//transport/os:process",
        "//transport/os:status",
    ],
)

cc_library(
    name = "errors",
    srcs = ["errors.cc"],
    hdrs = ["errors.h"],
    visibility = ["//visibility:private"],
    deps = [
        ":weft_h",
        "//metrics:log",
        "//third_party:absl",
    ],
)

cc_library(
    name = "arguments",
    srcs = ["arguments.cc"],
    hdrs = ["arguments.h"],
    visibility = ["//visibility:private"],
    deps = [
        "//metrics:signature",
        "//third_party:absl",
    ],
)

cc_library(
    name = "member",
    srcs = [
        "config.cc",
        "config.h",
        "member.cc",
        "process_state.cc",
    ],
    hdrs = [
        "member.h",
        "process_state.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":arguments",
        ":data_plane",
        ":errors",
        ":local_plane",
        ":rendezvous",
        ":sidecar_plane",
        ":weft_h",
        "//collnet:group_options",
        "//collnet:settings",
        "//collnet:units",
        "//collnet/agent",
        "//collnet/agent:identity",
        "//collnet/cuda:device_memory",
        "//collnet/cuda:streamer",
        "//third_party:absl",
        "//transport:host",
        "//transport/os:status",
    ],
)

# For libweft.so, and for tests that link protos of their own, which must not be defined twice.
cc_library(
    name = "api",
    srcs = ["weft.cc"],
    deps = [
        ":arguments",
        ":errors",
        ":member",
        ":weft_h",
        "//collnet:request",
        "//metrics:version",
        "//third_party:absl",
        "//transport/os:status",
    ],
    alwayslink = True,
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

cc_library(
    name = "data_plane",
    hdrs = ["data_plane.h"],
    deps = [
        ":rendezvous",
        "//collnet:request",
        "//collnet:settings",
        "//metrics:signature",
        "//metrics/page:writer",
        "//third_party:absl",
        "//transport/os:fd",
    ],
)

cc_library(
    name = "local_plane",
    srcs = ["local_plane.cc"],
    hdrs = ["local_plane.h"],
    deps = [
        ":data_plane",
        "//collnet:communicator",
        "//collnet/fifo:proxy",
        "//control/reducer:lease_client",
        "//transport:host",
        "//transport/os:process",
        "//transport/os:status",
    ],
)

cc_library(
    name = "sidecar_plane",
    srcs = ["sidecar_plane.cc"],
    hdrs = ["sidecar_plane.h"],
    deps = [
        ":data_plane",
        "//collnet/agent",
        "//collnet/fifo:producer",
        "//third_party:absl",
        "//transport:loop",
        "//transport/os:codec",
        "//transport/os:memory",
        "//transport/os:status",
        "//transport/os:unix_socket",
    ],
)

cc_binary(
    name = "join_benchmark",
    srcs = ["join_benchmark.cc"],
    deps = [
        ":rendezvous",
        "//third_party:absl",
    ],
)
