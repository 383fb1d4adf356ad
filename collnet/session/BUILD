load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:collnet_and_above"])

# One library, since a bulk strand has a session inside it.
cc_library(
    name = "session",
    srcs = [
        "bulk.cc",
        "bulk.h",
        "bulk_strand.cc",
        "bulk_strand.h",
        "combiner.cc",
        "combiner.h",
        "crew.cc",
        "crew.h",
        "session.cc",
        "stripe_cursor.h",
        "striper.cc",
        "striper.h",
    ],
    hdrs = ["session.h"],
    deps = [
        ":departures",
        ":epochs",
        ":mesh",
        ":reducer_links",
        ":side_links",
        ":stall_probe",
        ":strand_observers",
        ":survey",
        "//base:log",
        "//base:queue",
        "//base:signature",
        "//base:signature_check",
        "//base:status",
        "//base:versions",
        "//collnet:group_options",
        "//collnet:inlet",
        "//collnet:request",
        "//collnet/codec",
        "//collnet/kernels:reduce",
        "//collnet/pairs:courier",
        "//collnet/plan:budget",
        "//collnet/plan:placement",
        "//collnet/plan:ring_sizes",
        "//collnet/plan:stripes",
        "//collnet/strand",
        "//collnet/strand:backlog",
        "//collnet/strand:salvage",
        "//collnet/wire:messages",
        "//collnet/wire:piece",
        "//third_party:absl",
        "//transport:network",
        "//transport/channel:shared_heap",
        "//transport/loop:mailbox",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "leader",
    srcs = ["leader.cc"],
    hdrs = ["leader.h"],
    deps = [
        ":balancer",
        "//collnet:group_options",
        "//collnet/plan:epoch",
        "//collnet/plan:shares",
        "//collnet/wire:messages",
    ],
)

cc_library(
    name = "mesh",
    srcs = ["mesh.cc"],
    hdrs = ["mesh.h"],
    deps = [
        "//base:encoding",
        "//base:versions",
        "//collnet/wire:messages",
        "//metrics:group_observer",
        "//third_party:absl",
        "//transport:contact",
        "//transport:network",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "reducer_links",
    srcs = ["reducer_links.cc"],
    hdrs = ["reducer_links.h"],
    deps = [
        "//base:encoding",
        "//base:log",
        "//base:status",
        "//collnet/plan:ring_sizes",
        "//collnet/strand",
        "//collnet/strand:salvage",
        "//collnet/wire:messages",
        "//metrics:group_observer",
        "//third_party:absl",
        "//transport:network",
        "//transport/loop:task",
    ],
)

cc_test(
    name = "session_test",
    size = "medium",
    srcs = [
        "balancer_test.cc",
        "codecs_test.cc",
        "leader_test.cc",
        "levels_test.cc",
        "pairs_test.cc",
        "rates_test.cc",
        "reducers_test.cc",
        "session_test.cc",
        "strands_test.cc",
    ],
    deps = [
        ":balancer",
        ":leader",
        ":session",
        "//base:encoding",
        "//collnet/codec:samples",
        "//collnet/plan:placement",
        "//collnet/testing:scenarios",
        "//collnet/testing:simulated_job",
        "//collnet/wire:piece",
        "//third_party:absl",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "departures",
    hdrs = ["departures.h"],
    deps = [
        "//collnet/wire:messages",
        "//third_party:absl",
    ],
)

cc_library(
    name = "epochs",
    srcs = ["epochs.cc"],
    hdrs = ["epochs.h"],
    deps = [
        ":leader",
        ":mesh",
        ":reducer_links",
        "//base:log",
        "//collnet/strand",
        "//collnet/wire:messages",
        "//metrics:group_observer",
        "//third_party:absl",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "stall_probe",
    srcs = ["stall_probe.cc"],
    hdrs = ["stall_probe.h"],
    deps = [
        ":mesh",
        "//collnet/strand",
        "//collnet/strand:backlog",
        "//collnet/wire:messages",
        "//third_party:absl",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "strand_observers",
    srcs = ["strand_observers.cc"],
    hdrs = ["strand_observers.h"],
    deps = ["//metrics:group_observer"],
)

cc_library(
    name = "balancer",
    srcs = ["balancer.cc"],
    hdrs = ["balancer.h"],
    deps = [
        "//collnet/plan:epoch",
        "//collnet/plan:forecast",
        "//collnet/plan:sample",
        "//collnet/plan:shares",
        "//metrics:group_observer",
        "//third_party:absl",
    ],
)

cc_library(
    name = "side_links",
    srcs = ["side_links.cc"],
    hdrs = ["side_links.h"],
    deps = [
        "//base:status",
        "//collnet/wire:messages",
        "//metrics:group_observer",
        "//third_party:absl",
        "//transport:network",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "survey",
    srcs = ["survey.cc"],
    hdrs = ["survey.h"],
    deps = [
        ":mesh",
        "//collnet/plan:placement",
        "//collnet/plan:ring_sizes",
        "//collnet/wire:messages",
    ],
)
