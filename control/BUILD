package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "text",
    srcs = ["text.cc"],
    hdrs = ["text.h"],
    deps = [
        "//third_party:absl",
        "//transport/os:clock",
    ],
)

cc_library(
    name = "ticker",
    hdrs = ["ticker.h"],
    deps = [
        "//third_party:absl",
        "//transport/os:clock",
    ],
)
