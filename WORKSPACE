# __SKIP_WORKSPACE_PREFIX__
# __SKIP_WORKSPACE_SUFFIX__
# The two markers turn off Bazel's implicit repositories, which need downloads. Everything comes
# from Bazel itself or from the environment that third_party/env/build.yml pins.
workspace(name = "weft")

local_repository(
    name = "bazel_tools",
    path = __embedded_dir__ + "/embedded_tools",
)

local_repository(
    name = "platforms",
    path = __embedded_dir__ + "/platforms",
)

local_repository(
    name = "internal_platforms_do_not_use",
    path = __embedded_dir__ + "/platforms",
)

local_config_platform(name = "local_config_platform")

load("@platforms//host:extension.bzl", "host_platform_repo")

host_platform_repo(name = "host_platform")

local_repository(
    name = "rules_cc",
    path = "third_party/rules_cc",
)

load("@bazel_tools//tools/cpp:cc_configure.bzl", "cc_configure")

cc_configure()

load("@bazel_tools//tools/sh:sh_configure.bzl", "sh_configure")

sh_configure()

load("@bazel_tools//tools/osx:xcode_configure.bzl", "xcode_configure")

xcode_configure("@bazel_tools//tools/osx:xcode_locator.m")

load("//third_party:env.bzl", "pinned_env")

pinned_env(name = "env")
