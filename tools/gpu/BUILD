filegroup(
    name = "jobs",
    srcs = [
        "job.py",
        "speed.py",
    ],
    visibility = ["//:tools_and_above"],
)
