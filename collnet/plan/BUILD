package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "epoch",
    hdrs = ["epoch.h"],
)

cc_library(
    name = "plan",
    srcs = ["plan.cc"],
    hdrs = ["plan.h"],
    deps = [
        ":epoch",
        ":staging",
        "//metrics:signature",
    ],
)

cc_library(
    name = "shares",
    srcs = ["shares.cc"],
    hdrs = ["shares.h"],
)

cc_library(
    name = "staging",
    hdrs = ["staging.h"],
    deps = ["//transport:channel"],
)

cc_test(
    name = "plan_test",
    size = "medium",
    srcs = ["plan_test.cc"],
    deps = [
        ":plan",
        ":shares",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "forecast",
    srcs = ["forecast.cc"],
    hdrs = ["forecast.h"],
    deps = [":shares"],
)
