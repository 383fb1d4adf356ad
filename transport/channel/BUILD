load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "channel",
    srcs = ["channel.cc"],
    hdrs = ["channel.h"],
    deps = [
        ":shared_heap",
        "//metrics:group_observer",
        "//third_party:absl",
    ],
)

cc_library(
    name = "fabric_channel",
    srcs = ["fabric_channel.cc"],
    hdrs = ["fabric_channel.h"],
    deps = [
        ":arrivals",
        ":channel",
        ":direct_writes",
        ":frame_format",
        ":framer",
        ":lane",
        ":lane_set",
        ":loss_detector",
        ":send_queue",
        "//base:clock",
    ],
)

cc_library(
    name = "lane",
    hdrs = ["lane.h"],
)

cc_library(
    name = "mapped_channel",
    srcs = ["mapped_channel.cc"],
    hdrs = ["mapped_channel.h"],
    deps = [
        ":channel",
        "//base:encoding",
        "//base:fd",
        "//base:memory",
        "//base:process",
        "//base:status",
        "//base:unix_socket",
        "//third_party:absl",
        "//transport/loop",
    ],
)

cc_library(
    name = "shared_heap",
    srcs = ["shared_heap.cc"],
    hdrs = ["shared_heap.h"],
    deps = [
        "//base:bytes",
        "//base:fd",
        "//base:memory",
        "//base:status",
        "//third_party:absl",
    ],
)

cc_library(
    name = "lane_set",
    srcs = ["lane_set.cc"],
    hdrs = ["lane_set.h"],
    deps = [
        ":lane",
        "//base:clock",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "arrivals",
    hdrs = ["arrivals.h"],
    deps = [":frame_format"],
)

cc_library(
    name = "direct_writes",
    hdrs = ["direct_writes.h"],
    deps = [
        ":arrivals",
        ":lane",
        ":send_queue",
        "//metrics:group_observer",
    ],
)

cc_library(
    name = "frame_format",
    hdrs = ["frame_format.h"],
    deps = [
        ":channel",
        ":lane",
    ],
)

cc_library(
    name = "framer",
    srcs = ["framer.cc"],
    hdrs = ["framer.h"],
    deps = [
        ":frame_format",
        ":send_queue",
        "//base:queue",
    ],
)

cc_library(
    name = "loss_detector",
    srcs = ["loss_detector.cc"],
    hdrs = ["loss_detector.h"],
    deps = [
        ":lane_set",
        ":send_queue",
        "//transport/loop:task",
    ],
)

cc_library(
    name = "send_queue",
    srcs = ["send_queue.cc"],
    hdrs = ["send_queue.h"],
    deps = [
        ":frame_format",
        ":lane",
        ":lane_set",
        "//base:bytes",
        "//base:queue",
    ],
)

cc_test(
    name = "fabric_channel_test",
    size = "small",
    srcs = ["fabric_channel_test.cc"],
    deps = [
        ":fabric_channel",
        "//third_party:gtest_main",
    ],
)
