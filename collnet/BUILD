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
    hdrs = ["communicator.h"],
    deps = [
        ":group_options",
        ":request",
        "//metrics:signature",
        "//third_party:absl",
        "//transport:contact",
        "//transport:host",
        "//transport/os:clock",
    ],
)
