load("//third_party:cc.bzl", "cc_binary", "cc_library", "cc_test")

package(default_visibility = ["//:api_and_above"])

cc_binary(
    name = "libnccl-net-weft.so",
    srcs = ["plugin.cc"],
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-z,defs",
        # Up to 2.29, NCCL unloads the plugin with its last communicator, forgets NCCL_NET_PLUGIN, and
        # then asks for its default name. Staying loaded under that name answers it.
        "-Wl,-z,nodelete",
        "-Wl,-soname,libnccl-net.so",
    ],
    linkshared = True,
    deps = [
        "//api/nccl/collnet:tables",
        "//api/nccl/net:tables",
        "//api/nccl/profiler:tables",
        "//api/nccl/runtime",
        "//api/nccl/tuner:tables",
        "//collnet:process_wide",
    ],
)

cc_library(
    name = "abi",
    hdrs = ["abi.h"],
)

cc_library(
    name = "edge",
    srcs = ["edge.cc"],
    hdrs = ["edge.h"],
    linkopts = ["-ldl"],
    deps = [
        ":abi",
        "//base:log",
        "//base:status",
        "//collnet:process_wide",
        "//third_party:absl",
    ],
)

cc_library(
    name = "properties",
    hdrs = ["properties.h"],
    deps = [
        ":abi",
        ":edge",
        "//api/nccl/net:net_port",
        "//api/nccl/runtime",
        "//base:status",
    ],
)

sh_test(
    name = "library_test",
    size = "small",
    srcs = ["library_test.sh"],
    args = [
        "$(rootpath :libnccl-net-weft.so)",
        "$(rootpath //api/nccl/testing:load)",
        "$(rootpath //third_party:readelf)",
    ],
    data = [
        ":libnccl-net-weft.so",
        "//api/nccl/testing:load",
        "//third_party:readelf",
    ],
)

cc_test(
    name = "parts_test",
    size = "small",
    srcs = [
        "abi_test.cc",
        "golden_test.cc",
    ],
    deps = [
        ":abi",
        "//api/nccl/collnet:group_id",
        "//api/nccl/net:net_comm",
        "//api/nccl/net:net_messages",
        "//base:encoding",
        "//base/testing:golden",
        "//third_party:gtest_main",
    ],
)

# The tests that load the built library, from each folder. One program runs them all, so that
# other providers can be tried with it.
cc_test(
    name = "plugin_test",
    size = "medium",
    srcs = ["manners_test.cc"],
    data = [
        "//transport/testing:libcuda.so.1",
        "//transport/testing/strict:libstrict-fi.so",
    ],
    deps = [
        "//api/nccl/collnet:plugin_tests",
        "//api/nccl/net:plugin_tests",
        "//api/nccl/profiler:plugin_tests",
        "//api/nccl/testing:host",
        "//third_party:gtest_main",
        "//transport/testing:known_leaks",
    ],
)
