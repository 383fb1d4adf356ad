package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "reduce",
    hdrs = ["reduce.h"],
    deps = ["//metrics:signature"],
)
