package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "discovery",
    hdrs = ["discovery.h"],
    deps = [
        "//third_party:absl",
        "//transport/os:address",
    ],
)
