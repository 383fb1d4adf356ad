load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:collnet_and_above"])

cc_test(
    name = "golden_test",
    size = "small",
    srcs = ["golden_test.cc"],
    deps = [
        ":messages",
        ":piece",
        "//base:encoding",
        "//base:unix_socket",
        "//base/testing:golden",
        "//collnet/agent:messages",
        "//collnet/fifo:cut",
        "//collnet/fifo:end",
        "//collnet/plan",
        "//collnet/plan:ring_sizes",
        "//collnet/plan:stripes",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "messages",
    hdrs = ["messages.h"],
    deps = [
        "//base:signature",
        "//collnet:group_options",
        "//collnet/plan:epoch",
        "//metrics:group_observer",
        "//third_party:absl",
    ],
)

cc_library(
    name = "piece",
    hdrs = ["piece.h"],
    deps = [
        "//base:signature",
        "//collnet/codec",
        "//collnet/kernels:reduce",
        "//collnet/plan:ring_sizes",
        "//transport/channel",
        "//transport/channel:shared_heap",
    ],
)

cc_library(
    name = "wire_fuzz",
    testonly = True,
    srcs = ["wire_fuzz.cc"],
    tags = ["fuzz"],
    deps = [
        ":messages",
        "//base:encoding",
        "//collnet/strand:owner",
        "//transport/channel:fabric_channel",
    ],
)

cc_library(
    name = "note",
    hdrs = ["note.h"],
    deps = [
        "//base:signature",
        "//collnet/codec",
    ],
)
