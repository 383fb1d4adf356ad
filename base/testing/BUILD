load("//third_party:cc.bzl", "cc_library")

package(
    default_testonly = True,
    default_visibility = ["//:base_and_above"],
)

cc_library(
    name = "golden",
    hdrs = ["golden.h"],
    deps = ["//third_party:absl"],
)
