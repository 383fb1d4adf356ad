package(default_visibility = ["//:metrics_and_above"])

filegroup(
    name = "monitoring",
    srcs = [
        "alerts.yml",
        "alerts_test.yml",
        "dashboard.json",
    ],
)
