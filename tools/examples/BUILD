load("//third_party:cc.bzl", "cc_binary", "cc_test")

cc_binary(
    name = "train",
    srcs = ["train.c"],
    visibility = ["//:tools_and_above"],
    deps = ["//api/c:weft"],
)

cc_test(
    name = "train_test",
    size = "small",
    srcs = ["train_test.cc"],
    data = [":train"],
    deps = [
        "//third_party:gtest_main",
        "//tools/e2e:services",
    ],
)
