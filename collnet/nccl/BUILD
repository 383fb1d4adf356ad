package(default_visibility = ["//:collnet_and_above"])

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
        ":abi",
        ":coll_group",
        ":edge",
        ":monitor",
        ":net",
        ":profiler",
        ":runtime",
        ":tuner",
        "//third_party:absl",
        "//transport:worker",
        "//transport/os:status",
    ],
)

cc_library(
    name = "abi",
    hdrs = ["abi.h"],
)

cc_library(
    name = "coll_group",
    srcs = ["coll_group.cc"],
    hdrs = ["coll_group.h"],
    deps = [
        ":abi",
        ":group_id",
        ":monitor",
        ":runtime",
        ":window",
        "//collnet:communicator",
        "//metrics:log",
        "//third_party:absl",
        "//transport/os:status",
    ],
)

cc_library(
    name = "edge",
    srcs = ["edge.cc"],
    hdrs = ["edge.h"],
    deps = [
        ":abi",
        "//metrics:log",
        "//third_party:absl",
        "//transport/os:fd",
    ],
)

cc_library(
    name = "monitor",
    srcs = ["monitor.cc"],
    hdrs = ["monitor.h"],
    deps = [
        ":place",
        ":runtime",
        "//metrics/page:writer",
        "//third_party:absl",
    ],
)

cc_library(
    name = "net",
    srcs = ["net.cc"],
    hdrs = ["net.h"],
    deps = [
        ":abi",
        ":monitor",
        ":net_port",
        ":runtime",
        ":stream",
        "//third_party:absl",
        "//transport/os:status",
    ],
)

cc_library(
    name = "net_port",
    srcs = ["net_port.cc"],
    hdrs = ["net_port.h"],
    deps = [
        ":monitor",
        ":stream",
        "//third_party:absl",
        "//transport:network",
        "//transport:task",
        "//transport:worker",
        "//transport/os:status",
    ],
)

cc_library(
    name = "ordered_copy",
    srcs = ["ordered_copy.cc"],
    hdrs = ["ordered_copy.h"],
)

cc_library(
    name = "profiler",
    srcs = ["profiler.cc"],
    hdrs = ["profiler.h"],
    deps = [
        ":abi",
        ":monitor",
        "//metrics/page:writer",
        "//third_party:absl",
    ],
)

cc_library(
    name = "provider_rule",
    srcs = ["provider_rule.cc"],
    hdrs = ["provider_rule.h"],
    deps = [
        "//third_party:absl",
        "//transport/discovery",
    ],
)

cc_library(
    name = "runtime",
    srcs = ["runtime.cc"],
    hdrs = ["runtime.h"],
    deps = [
        ":devices",
        ":provider_rule",
        "//collnet:settings",
        "//collnet/agent",
        "//collnet/agent:identity",
        "//metrics:log",
        "//third_party:absl",
        "//transport:host",
        "//transport/os:status",
    ],
)

cc_library(
    name = "stream",
    srcs = ["stream.cc"],
    hdrs = ["stream.h"],
    deps = [
        ":landing",
        ":net_messages",
        ":ordered_copy",
        ":place",
        ":transfer",
        "//third_party:absl",
        "//transport:network",
        "//transport:task",
        "//transport/os:bytes",
        "//transport/os:codec",
        "//transport/os:status",
    ],
)

cc_library(
    name = "tuner",
    srcs = ["tuner.cc"],
    hdrs = ["tuner.h"],
    deps = [
        ":abi",
        "//collnet:group_options",
        "//collnet:settings",
    ],
)

cc_library(
    name = "window",
    hdrs = ["window.h"],
    deps = ["//metrics:signature"],
)

sh_test(
    name = "library_test",
    size = "small",
    srcs = ["library_test.sh"],
    args = [
        "$(rootpath :libnccl-net-weft.so)",
        "$(rootpath //collnet/nccl/testing:load)",
        "$(rootpath //third_party:readelf)",
    ],
    data = [
        ":libnccl-net-weft.so",
        "//collnet/nccl/testing:load",
        "//third_party:readelf",
    ],
)

cc_test(
    name = "parts_test",
    size = "small",
    srcs = [
        "abi_test.cc",
        "golden_test.cc",
        "ordered_copy_test.cc",
        "provider_rule_test.cc",
        "tuner_test.cc",
        "window_test.cc",
    ],
    deps = [
        ":abi",
        ":group_id",
        ":net_messages",
        ":ordered_copy",
        ":provider_rule",
        ":stream",
        ":tuner",
        ":window",
        "//base/testing:golden",
        "//third_party:gtest_main",
        "//transport/os:codec",
    ],
)

# These load the built library.
cc_test(
    name = "plugin_test",
    size = "medium",
    srcs = [
        "collnet_test.cc",
        "device_test.cc",
        "manners_test.cc",
        "net_test.cc",
        "profiler_test.cc",
    ],
    data = ["//transport/testing/strict:libstrict-fi.so"],
    visibility = ["//:tools_and_above"],
    deps = [
        "//collnet/agent:messages",
        "//collnet/nccl/testing:host",
        "//metrics:signature",
        "//metrics/page:layout",
        "//metrics/page:reader",
        "//third_party:gtest_main",
        "//transport/os:memory",
        "//transport/os:unix_socket",
        "//transport/testing/strict:fake_gpu",
    ],
)

cc_library(
    name = "place",
    hdrs = ["place.h"],
)

cc_library(
    name = "devices",
    srcs = ["devices.cc"],
    hdrs = ["devices.h"],
    deps = [
        ":abi",
        "//third_party:absl",
        "//transport:rail_plan",
        "//transport/discovery",
    ],
)

cc_library(
    name = "landing",
    srcs = ["landing.cc"],
    hdrs = ["landing.h"],
    deps = [
        ":ordered_copy",
        ":transfer",
        "//third_party:absl",
        "//transport:network",
        "//transport/os:memory",
        "//transport/os:status",
    ],
)

cc_library(
    name = "transfer",
    hdrs = ["transfer.h"],
    deps = ["//transport:lane"],
)

cc_binary(
    name = "net_benchmark",
    testonly = True,
    srcs = ["net_benchmark.cc"],
    deps = [
        "//collnet/nccl/testing:host",
        "//third_party:gtest",
        "//transport/os:clock",
    ],
)

cc_library(
    name = "group_id",
    hdrs = ["group_id.h"],
    deps = ["//transport:contact"],
)

cc_library(
    name = "net_messages",
    hdrs = ["net_messages.h"],
    deps = [":place"],
)
