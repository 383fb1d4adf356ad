load("//third_party:cc.bzl", "cc_binary", "cc_library", "cc_test")

cc_library(
    name = "link_model",
    srcs = ["link_model.cc"],
    hdrs = ["link_model.h"],
    deps = [
        "//base:clock",
        "//base:queue",
        "//collnet/plan",
        "//collnet/plan:forecast",
        "//collnet/session:leader",
        "//collnet/strand:window",
        "//collnet/wire:piece",
    ],
)

cc_binary(
    name = "scale",
    srcs = ["main.cc"],
    deps = [":link_model"],
)

cc_test(
    name = "link_model_test",
    srcs = ["link_model_test.cc"],
    deps = [
        ":link_model",
        "//collnet/plan:forecast",
        "//third_party:gtest_main",
    ],
)
