package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "domain",
    srcs = ["domain.cc"],
    hdrs = ["domain.h"],
    deps = [
        "//third_party:absl",
        "//third_party:libfabric",
        "//transport:lane",
        "//transport/discovery",
        "//transport/os:process",
        "//transport/os:status",
    ],
)

cc_library(
    name = "completion_queue",
    srcs = ["completion_queue.cc"],
    hdrs = ["completion_queue.h"],
    deps = [
        ":domain",
        "//metrics:log",
        "//third_party:absl",
        "//third_party:libfabric",
        "//transport:task",
        "//transport/os:process",
        "//transport/os:status",
    ],
)

cc_library(
    name = "endpoint",
    srcs = ["endpoint.cc"],
    hdrs = ["endpoint.h"],
    deps = [
        ":completion_queue",
        ":domain",
        "//third_party:absl",
        "//third_party:libfabric",
        "//transport:lane",
        "//transport:strangers",
        "//transport:task",
        "//transport/os:address",
        "//transport/os:memory",
        "//transport/os:process",
        "//transport/os:status",
    ],
)
