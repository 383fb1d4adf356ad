load("//third_party:cc.bzl", "cc_test")

cc_test(
    name = "services_test",
    size = "medium",
    srcs = ["services_test.cc"],
    deps = [
        "//base:encoding",
        "//base:unix_socket",
        "//collnet:news_box",
        "//collnet/agent",
        "//collnet/fifo:producer",
        "//control/client:local_plane",
        "//control/coordinator",
        "//control/proto:admin",
        "//control/reducer",
        "//control/rpc:caller",
        "//control/sidecar",
        "//third_party:absl",
        "//third_party:gtest_main",
        "//transport:host",
        "//transport/testing:known_leaks",
    ],
)
