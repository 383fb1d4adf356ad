package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "weft_h",
    hdrs = ["weft.h"],
    includes = ["."],
)

cc_library(
    name = "rendezvous",
    srcs = ["rendezvous.cc"],
    hdrs = ["rendezvous.h"],
    deps = [
        "//control:text",
        "//control/proto:rendezvous",
        "//control/rpc:channel",
        "//metrics:log",
        "//third_party:absl",
        "//transport:contact",
        "//transport/os:clock",
        "//transport/os:process",
        "//transport/os:status",
    ],
)
