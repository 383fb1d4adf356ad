load("//third_party:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "door",
    srcs = ["door.cc"],
    hdrs = ["door.h"],
    deps = [
        ":lease_relay",
        ":neighbours",
        ":pod",
        "//base:clock",
        "//base:fd",
        "//base:process",
        "//base:status",
        "//base:unix_socket",
        "//collnet/agent:messages",
        "//third_party:absl",
    ],
)

cc_library(
    name = "job_series",
    srcs = ["job_series.cc"],
    hdrs = ["job_series.h"],
    deps = [
        ":watched_process",
        "//metrics:codec_series",
        "//metrics:report",
        "//metrics/page:counters",
        "//third_party:absl",
    ],
)

cc_library(
    name = "lease_relay",
    srcs = ["lease_relay.cc"],
    hdrs = ["lease_relay.h"],
    deps = [
        "//base:status",
        "//collnet/agent:messages",
        "//control/reducer:lease_client",
        "//third_party:absl",
    ],
)

cc_library(
    name = "pod",
    srcs = ["pod.cc"],
    hdrs = ["pod.h"],
    deps = [
        ":job_series",
        ":watched_process",
        "//base:clock",
        "//base:fd",
        "//base:log",
        "//collnet/agent:messages",
        "//control/proto:jobs",
        "//metrics:report",
        "//third_party:absl",
    ],
)

cc_library(
    name = "prober",
    srcs = ["prober.cc"],
    hdrs = ["prober.h"],
    deps = [
        "//base:status",
        "//collnet:communicator",
        "//control/admin:limits",
        "//control/client:rendezvous",
        "//third_party:absl",
        "//transport:host",
    ],
)

cc_library(
    name = "reporter",
    srcs = ["reporter.cc"],
    hdrs = ["reporter.h"],
    deps = [
        ":pod",
        "//base:log",
        "//base:process",
        "//control/admin:limits",
        "//control/proto:jobs",
        "//third_party:absl",
    ],
)

cc_library(
    name = "sidecar",
    srcs = ["sidecar.cc"],
    hdrs = ["sidecar.h"],
    deps = [
        ":door",
        ":pod",
        ":prober",
        ":reporter",
        ":tenants",
        "//base:clock",
        "//base:log",
        "//base:status",
        "//base:text",
        "//collnet/agent:conventions",
        "//control/admin:client",
        "//control/admin:job_registry",
        "//control/admin:services",
        "//control/rpc:address",
        "//control/rpc:server",
        "//metrics:exporter",
        "//third_party:absl",
        "//transport:host",
    ],
)

cc_library(
    name = "watched_process",
    srcs = ["watched_process.cc"],
    hdrs = ["watched_process.h"],
    deps = [
        "//base:clock",
        "//base:fd",
        "//base:log",
        "//base:memory",
        "//base:status",
        "//collnet/agent:conventions",
        "//collnet/agent:messages",
        "//control/proto:jobs",
        "//metrics/page:layout",
        "//metrics/page:reader",
        "//third_party:absl",
    ],
)

cc_library(
    name = "tenant",
    srcs = ["tenant.cc"],
    hdrs = ["tenant.h"],
    deps = [
        ":exchanges",
        "//base:encoding",
        "//base:fd",
        "//base:memory",
        "//base:status",
        "//base:unix_socket",
        "//collnet/agent:messages",
        "//collnet/agent:tenancy",
        "//control/client:local_plane",
        "//metrics/page:reader",
        "//third_party:absl",
    ],
)

cc_library(
    name = "tenants",
    srcs = ["tenants.cc"],
    hdrs = ["tenants.h"],
    deps = [
        ":tenant",
        "//base:encoding",
        "//base:log",
        "//base:process",
        "//base:status",
        "//base:text",
        "//base:ticker",
        "//base:unix_socket",
        "//collnet/agent:tenancy",
        "//third_party:absl",
        "//transport:host",
    ],
)

cc_test(
    name = "door_test",
    size = "small",
    srcs = [
        "door_test.cc",
        "neighbours_test.cc",
    ],
    deps = [
        ":door",
        ":neighbours",
        ":pod",
        "//base:encoding",
        "//base:unix_socket",
        "//collnet:news_box",
        "//collnet/agent",
        "//third_party:absl",
        "//third_party:gtest_main",
    ],
)

cc_library(
    name = "neighbours",
    srcs = ["neighbours.cc"],
    hdrs = ["neighbours.h"],
    deps = [
        "//collnet/agent:messages",
        "//control/proto:jobs",
        "//third_party:absl",
    ],
)

cc_library(
    name = "exchanges",
    srcs = ["exchanges.cc"],
    hdrs = ["exchanges.h"],
    deps = [
        "//base:signature_check",
        "//collnet:group_options",
        "//collnet:request",
        "//collnet/agent:messages",
        "//third_party:absl",
        "//transport/loop:task",
    ],
)
