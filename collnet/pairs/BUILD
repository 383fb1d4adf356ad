load("//third_party:cc.bzl", "cc_library")

package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "pair",
    srcs = ["pair.cc"],
    hdrs = ["pair.h"],
    deps = [
        "//base:bytes",
        "//base:memory",
        "//base:signature_check",
        "//collnet:request",
        "//collnet/codec",
        "//collnet/strand:codec_choice",
        "//collnet/wire:messages",
        "//collnet/wire:note",
        "//third_party:absl",
        "//transport/channel",
    ],
)

cc_library(
    name = "courier",
    srcs = ["courier.cc"],
    hdrs = ["courier.h"],
    deps = [
        ":pair",
        "//base:signature_check",
        "//collnet:request",
        "//collnet/session:side_links",
        "//collnet/strand:codec_choice",
        "//metrics:group_observer",
        "//third_party:absl",
        "//transport:network",
        "//transport/channel:shared_heap",
        "//transport/loop:task",
    ],
)
