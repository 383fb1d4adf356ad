cc_library(
    name = "link_model",
    srcs = ["link_model.cc"],
    hdrs = ["link_model.h"],
    deps = [
        "//collnet/engine:leader",
        "//collnet/engine:piece",
        "//collnet/engine:window",
        "//collnet/plan",
        "//collnet/plan:forecast",
        "//transport:queue",
        "//transport/os:clock",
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
