package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "contact",
    hdrs = ["contact.h"],
)

cc_library(
    name = "host",
    hdrs = ["host.h"],
    deps = [
        "//third_party:absl",
        "//transport/discovery",
    ],
)
