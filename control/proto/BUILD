load("//third_party:proto.bzl", "cc_grpc_library")

package(default_visibility = ["//:control_and_above"])

cc_grpc_library(
    name = "rendezvous",
    srcs = ["rendezvous.proto"],
)

cc_grpc_library(
    name = "reducers",
    srcs = ["reducers.proto"],
    imports = ["rendezvous.proto"],
    deps = [":rendezvous"],
)

cc_grpc_library(
    name = "jobs",
    srcs = ["jobs.proto"],
    services = False,
)

cc_grpc_library(
    name = "admin",
    srcs = ["admin.proto"],
    imports = ["jobs.proto"],
    deps = [":jobs"],
)
