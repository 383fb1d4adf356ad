package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "messages",
    srcs = ["messages.cc"],
    hdrs = ["messages.h"],
    deps = [
        ":tenancy",
        "//collnet:group_options",
        "//transport/os:codec",
    ],
)

cc_library(
    name = "agent",
    srcs = ["agent.cc"],
    hdrs = ["agent.h"],
    deps = [
        ":messages",
        ":news_box",
        "//metrics:log",
        "//metrics:version",
        "//metrics/page:writer",
        "//third_party:absl",
        "//transport:strangers",
        "//transport/os:clock",
        "//transport/os:fd",
        "//transport/os:memory",
        "//transport/os:process",
        "//transport/os:status",
        "//transport/os:unix_socket",
    ],
)

cc_library(
    name = "identity",
    srcs = ["identity.cc"],
    hdrs = ["identity.h"],
    deps = [
        ":messages",
        "//collnet:settings",
        "//third_party:absl",
        "//transport/discovery",
        "//transport/discovery:mapped_gpu",
    ],
)

cc_library(
    name = "news_box",
    srcs = ["news_box.cc"],
    hdrs = ["news_box.h"],
    deps = [
        "//collnet:group_options",
        "//transport/os:clock",
    ],
)

cc_library(
    name = "tenancy",
    hdrs = ["tenancy.h"],
    deps = ["//transport/os:clock"],
)

cc_library(
    name = "socket_fuzz",
    testonly = True,
    srcs = ["socket_fuzz.cc"],
    tags = ["fuzz"],
    deps = [
        ":messages",
        "//transport/os:codec",
    ],
)
