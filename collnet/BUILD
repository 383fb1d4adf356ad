load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "request",
    hdrs = ["request.h"],
    deps = [
        "//base:signature",
        "//third_party:absl",
    ],
)

cc_library(
    name = "group_options",
    hdrs = ["group_options.h"],
    deps = [
        "//base:clock",
        "//base:process",
        "//metrics:group_observer",
        "//third_party:absl",
        "//transport:contact",
    ],
)

cc_library(
    name = "communicator",
    srcs = ["communicator.cc"],
    hdrs = ["communicator.h"],
    deps = [
        ":group_options",
        ":inlet",
        ":news_box",
        ":request",
        "//base:clock",
        "//base:log",
        "//base:signature",
        "//base:status",
        "//base:versions",
        "//collnet/plan:budget",
        "//collnet/plan:forecast",
        "//collnet/plan:ring_sizes",
        "//collnet/session",
        "//third_party:absl",
        "//transport:contact",
        "//transport:host",
        "//transport/channel:shared_heap",
        "//transport/loop",
        "//transport/port:port_options",
        "//transport/port:worker",
    ],
)

cc_library(
    name = "link_probe",
    srcs = ["link_probe.cc"],
    hdrs = ["link_probe.h"],
    deps = [
        ":communicator",
        "//base:clock",
        "//base:process",
        "//base:status",
        "//collnet/plan:forecast",
        "//third_party:absl",
    ],
)

cc_library(
    name = "settings",
    srcs = ["settings.cc"],
    hdrs = ["settings.h"],
    deps = [
        ":communicator",
        "//base:clock",
        "//base:log",
        "//base:units",
        "//collnet/fifo:layout",
        "//third_party:absl",
        "//transport:host",
        "//transport/discovery:mapped_gpu",
    ],
)

cc_test(
    name = "settings_test",
    size = "small",
    srcs = ["settings_test.cc"],
    data = ["//:docs/settings.md"],
    deps = [
        ":settings",
        "//base:units",
        "//third_party:gtest_main",
    ],
)

cc_test(
    name = "communicator_test",
    size = "medium",
    srcs = ["communicator_test.cc"],
    deps = [
        ":communicator",
        ":link_probe",
        "//third_party:gtest_main",
        "//transport/testing:known_leaks",
    ],
)

cc_library(
    name = "inlet",
    hdrs = ["inlet.h"],
    deps = [
        ":request",
        "//base:signature",
        "//third_party:absl",
    ],
)

cc_library(
    name = "settings_fuzz",
    testonly = True,
    srcs = ["settings_fuzz.cc"],
    tags = ["fuzz"],
    deps = [
        ":settings",
        "//base:units",
        "//third_party:absl",
    ],
)

cc_library(
    name = "news_box",
    srcs = ["news_box.cc"],
    hdrs = ["news_box.h"],
    deps = [
        ":group_options",
        "//base:clock",
    ],
)

cc_library(
    name = "process_wide",
    srcs = ["process_wide.cc"],
    hdrs = ["process_wide.h"],
    deps = [
        ":settings",
        "//base:fd",
        "//base:status",
        "//collnet/agent",
        "//collnet/agent:identity",
        "//third_party:absl",
        "//transport:host",
    ],
)
