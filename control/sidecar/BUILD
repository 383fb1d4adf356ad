package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "door",
    srcs = ["door.cc"],
    hdrs = ["door.h"],
    deps = [
        ":lease_relay",
        ":pod",
        "//collnet/agent:messages",
        "//third_party:absl",
        "//transport/os:fd",
        "//transport/os:process",
        "//transport/os:status",
        "//transport/os:unix_socket",
    ],
)

cc_library(
    name = "job_series",
    srcs = ["job_series.cc"],
    hdrs = ["job_series.h"],
    deps = [
        ":watched",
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
        "//collnet/agent:messages",
        "//control/reducer:lease_client",
        "//metrics:log",
        "//third_party:absl",
        "//transport/os:process",
        "//transport/os:status",
    ],
)

cc_library(
    name = "pod",
    srcs = ["pod.cc"],
    hdrs = ["pod.h"],
    deps = [
        ":job_series",
        ":watched",
        "//collnet/agent:messages",
        "//control/proto:jobs",
        "//metrics:log",
        "//metrics:report",
        "//third_party:absl",
        "//transport/os:clock",
        "//transport/os:fd",
    ],
)

cc_library(
    name = "prober",
    srcs = ["prober.cc"],
    hdrs = ["prober.h"],
    deps = [
        "//collnet:communicator",
        "//control/admin:limits",
        "//control/client:rendezvous",
        "//third_party:absl",
        "//transport:host",
        "//transport/os:status",
    ],
)

cc_library(
    name = "reporter",
    srcs = ["reporter.cc"],
    hdrs = ["reporter.h"],
    deps = [
        ":pod",
        "//control/admin:limits",
        "//control/proto:jobs",
        "//metrics:log",
        "//third_party:absl",
        "//transport/os:process",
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
        "//control:text",
        "//control/admin:board",
        "//control/admin:client",
        "//control/admin:services",
        "//control/rpc:address",
        "//control/rpc:server",
        "//metrics:exporter",
        "//metrics:log",
        "//third_party:absl",
        "//transport:host",
        "//transport/os:clock",
        "//transport/os:status",
    ],
)

cc_library(
    name = "watched",
    srcs = ["watched.cc"],
    hdrs = ["watched.h"],
    deps = [
        "//collnet/agent:messages",
        "//control/proto:jobs",
        "//metrics:log",
        "//metrics/page:layout",
        "//metrics/page:reader",
        "//third_party:absl",
        "//transport/os:clock",
        "//transport/os:fd",
        "//transport/os:memory",
        "//transport/os:status",
    ],
)

cc_library(
    name = "tenant",
    srcs = ["tenant.cc"],
    hdrs = ["tenant.h"],
    deps = [
        "//collnet/agent:messages",
        "//collnet/agent:tenancy",
        "//control/client:local_plane",
        "//metrics/page:reader",
        "//third_party:absl",
        "//transport/os:codec",
        "//transport/os:fd",
        "//transport/os:memory",
        "//transport/os:status",
        "//transport/os:unix_socket",
    ],
)

cc_library(
    name = "tenants",
    srcs = ["tenants.cc"],
    hdrs = ["tenants.h"],
    deps = [
        ":tenant",
        "//collnet/agent:tenancy",
        "//control:text",
        "//control:ticker",
        "//metrics:log",
        "//third_party:absl",
        "//transport:host",
        "//transport/os:codec",
        "//transport/os:process",
        "//transport/os:status",
        "//transport/os:unix_socket",
    ],
)
