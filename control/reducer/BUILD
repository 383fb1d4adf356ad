package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "capacity",
    srcs = ["capacity.cc"],
    hdrs = ["capacity.h"],
    deps = [
        "//collnet/kernels:reduce",
        "//collnet/plan:forecast",
        "//metrics:log",
        "//transport:host",
        "//transport:rail_plan",
        "//transport/os:clock",
        "//transport/os:process",
    ],
)

cc_library(
    name = "lease_table",
    srcs = ["lease_table.cc"],
    hdrs = ["lease_table.h"],
    deps = [
        ":capacity",
        "//collnet/engine:lease",
        "//collnet/plan:staging",
        "//control:text",
        "//metrics:group_observer",
        "//metrics:log",
        "//third_party:absl",
        "//transport:contact",
        "//transport:host",
        "//transport:worker",
        "//transport/os:clock",
        "//transport/os:status",
    ],
)

cc_library(
    name = "lease_client",
    srcs = ["lease_client.cc"],
    hdrs = ["lease_client.h"],
    deps = [
        "//collnet:group_options",
        "//collnet/plan:staging",
        "//control/proto:reducers",
        "//control/rpc:caller",
        "//metrics:log",
        "//third_party:absl",
        "//transport/os:process",
    ],
)

cc_library(
    name = "reducer",
    srcs = ["reducer.cc"],
    hdrs = ["reducer.h"],
    deps = [
        ":capacity",
        ":lease_table",
        "//collnet:group_options",
        "//control:ticker",
        "//control/proto:reducers",
        "//control/rpc:caller",
        "//metrics:log",
        "//metrics:report",
        "//metrics:version",
        "//third_party:absl",
        "//transport:host",
        "//transport:strangers",
        "//transport:task",
        "//transport/os:clock",
        "//transport/os:process",
    ],
)
