package(
    default_testonly = True,
    default_visibility = ["//:metrics_and_above"],
)

cc_library(
    name = "golden",
    hdrs = ["golden.h"],
    deps = ["//third_party:absl"],
)
