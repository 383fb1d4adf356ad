package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "request",
    hdrs = ["request.h"],
    deps = ["//third_party:absl"],
)

cc_library(
    name = "group_options",
    hdrs = ["group_options.h"],
    deps = [
        "//metrics:group_observer",
        "//transport:contact",
        "//transport/os:clock",
    ],
)

cc_library(
    name = "communicator",
    srcs = ["communicator.cc"],
    hdrs = ["communicator.h"],
    deps = [
        ":group_options",
        ":inlet",
        ":request",
        "//collnet/engine:group",
        "//collnet/plan:staging",
        "//metrics:signature",
        "//third_party:absl",
        "//transport:contact",
        "//transport:host",
        "//transport:loop",
        "//transport:port_options",
        "//transport:worker",
        "//transport/os:clock",
        "//transport/os:status",
    ],
)

cc_library(
    name = "units",
    srcs = ["units.cc"],
    hdrs = ["units.h"],
    deps = [
        "//third_party:absl",
        "//transport/os:address",
        "//transport/os:clock",
    ],
)

cc_library(
    name = "settings",
    srcs = ["settings.cc"],
    hdrs = ["settings.h"],
    deps = [
        ":communicator",
        ":units",
        "//collnet/fifo:layout",
        "//metrics:log",
        "//third_party:absl",
        "//transport:host",
        "//transport/discovery:mapped_gpu",
        "//transport/os:clock",
    ],
)

cc_test(
    name = "settings_test",
    size = "small",
    srcs = ["settings_test.cc"],
    data = ["//:docs/settings.md"],
    deps = [
        ":settings",
        ":units",
        "//third_party:gtest_main",
    ],
)

cc_test(
    name = "communicator_test",
    size = "medium",
    srcs = ["communicator_test.cc"],
    deps = [
        ":communicator",
        "//third_party:gtest_main",
        "//transport/testing:known_leaks",
    ],
)

cc_library(
    name = "inlet",
    hdrs = ["inlet.h"],
    deps = [
        ":request",
        "//metrics:signature",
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
        ":units",
        "//third_party:absl",
    ],
)

cc_test(
    name = "golden_test",
    size = "small",
    srcs = ["golden_test.cc"],
    deps = [
        "//base/testing:golden",
        "//collnet/agent:messages",
        "//collnet/engine:messages",
        "//collnet/engine:piece",
        "//collnet/fifo:cut",
        "//collnet/fifo:port",
        "//collnet/plan",
        "//collnet/plan:staging",
        "//third_party:gtest_main",
        "//transport/os:codec",
        "//transport/os:unix_socket",
    ],
)
