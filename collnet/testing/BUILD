package(default_visibility = ["//:collnet_and_above"])

cc_library(
    name = "simulated_job",
    testonly = True,
    srcs = ["simulated_job.cc"],
    hdrs = ["simulated_job.h"],
    deps = [
        "//collnet/engine:group",
        "//collnet/engine:lease",
        "//collnet/kernels:reference",
        "//collnet/plan:staging",
        "//metrics:group_observer",
        "//metrics:log",
        "//third_party:gtest",
        "//transport/testing:simulation",
    ],
)
