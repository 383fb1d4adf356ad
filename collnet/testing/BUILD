load("//third_party:cc.bzl", "cc_library")

package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "simulated_job",
    testonly = True,
    srcs = ["simulated_job.cc"],
    hdrs = ["simulated_job.h"],
    deps = [
        "//base:log",
        "//collnet/codec",
        "//collnet/codec:samples",
        "//collnet/kernels:reference",
        "//collnet/plan:ring_sizes",
        "//collnet/reducer:shard",
        "//collnet/session",
        "//metrics:group_observer",
        "//third_party:gtest",
        "//transport/testing:simulation",
    ],
)

cc_library(
    name = "scenarios",
    testonly = True,
    hdrs = ["scenarios.h"],
    deps = [
        ":simulated_job",
        "//base:versions",
        "//third_party:absl",
    ],
)

cc_library(
    name = "link_model",
    testonly = True,
    srcs = ["link_model.cc"],
    hdrs = ["link_model.h"],
    deps = [
        "//base:clock",
        "//base:queue",
        "//collnet/plan",
        "//collnet/plan:budget",
        "//collnet/plan:forecast",
        "//collnet/session:leader",
        "//collnet/strand:window",
        "//collnet/wire:piece",
    ],
)
