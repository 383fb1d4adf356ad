load("//third_party:cc.bzl", "cc_library")

package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "shard",
    srcs = ["shard.cc"],
    hdrs = ["shard.h"],
    deps = [
        "//base:encoding",
        "//base:log",
        "//base:signature_check",
        "//base:status",
        "//base:versions",
        "//collnet/plan:ring_sizes",
        "//collnet/strand:owner",
        "//collnet/wire:messages",
        "//metrics:group_observer",
        "//third_party:absl",
        "//transport:network",
        "//transport/loop:task",
    ],
)
