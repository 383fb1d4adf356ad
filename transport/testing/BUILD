package(default_visibility = ["//:transport_and_above"])

cc_library(
    name = "simulation",
    testonly = True,
    srcs = [
        "simulated_port.cc",
        "simulation.cc",
    ],
    hdrs = [
        "simulated_port.h",
        "simulation.h",
    ],
    deps = [
        "//third_party:absl",
        "//transport:fabric_channel",
        "//transport:network",
        "//transport:task",
        "//transport/os:clock",
    ],
)

cc_library(
    name = "known_leaks",
    testonly = True,
    srcs = ["known_leaks.cc"],
    alwayslink = True,
)
