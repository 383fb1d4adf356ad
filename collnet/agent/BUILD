load("//third_party:cc.bzl", "cc_library")

package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "messages",
    srcs = ["messages.cc"],
    hdrs = ["messages.h"],
    deps = [
        ":tenancy",
        "//base:encoding",
        "//base:versions",
        "//collnet:group_options",
        "//third_party:absl",
        "//transport/fabric:link_load",
    ],
)

cc_library(
    name = "agent",
    srcs = ["agent.cc"],
    hdrs = ["agent.h"],
    deps = [
        ":messages",
        "//base:clock",
        "//base:fd",
        "//base:log",
        "//base:memory",
        "//base:parent",
        "//base:process",
        "//base:release",
        "//base:status",
        "//base:unix_socket",
        "//metrics/page:writer",
        "//third_party:absl",
        "//transport/fabric:load_meter",
        "//transport/link:strangers",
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
    name = "tenancy",
    hdrs = ["tenancy.h"],
    deps = [
        "//base:clock",
        "//base:versions",
    ],
)

cc_library(
    name = "socket_fuzz",
    testonly = True,
    srcs = ["socket_fuzz.cc"],
    tags = ["fuzz"],
    deps = [
        ":messages",
        "//base:encoding",
    ],
)

cc_library(
    name = "conventions",
    hdrs = ["conventions.h"],
)
