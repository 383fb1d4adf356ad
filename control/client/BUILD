load("//third_party:cc.bzl", "cc_binary", "cc_library")

package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "rendezvous",
    srcs = ["rendezvous.cc"],
    hdrs = ["rendezvous.h"],
    deps = [
        "//base:clock",
        "//base:log",
        "//base:process",
        "//base:status",
        "//base:text",
        "//control/proto:rendezvous",
        "//control/rpc:call_over",
        "//control/rpc:channel",
        "//third_party:absl",
        "//transport:contact",
    ],
)

cc_library(
    name = "data_plane",
    hdrs = ["data_plane.h"],
    deps = [
        ":rendezvous",
        "//base:fd",
        "//base:signature",
        "//collnet:group_options",
        "//collnet:request",
        "//collnet/agent:messages",
        "//metrics/page:writer",
        "//third_party:absl",
    ],
)

cc_library(
    name = "local_plane",
    srcs = ["local_plane.cc"],
    hdrs = ["local_plane.h"],
    deps = [
        ":data_plane",
        ":exchange",
        "//base:process",
        "//base:status",
        "//collnet:communicator",
        "//collnet/fifo:proxy",
        "//control/reducer:lease_client",
        "//transport:host",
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

cc_library(
    name = "exchange",
    srcs = ["exchange.cc"],
    hdrs = ["exchange.h"],
    deps = [
        ":rendezvous",
        "//base:process",
        "//third_party:absl",
    ],
)
