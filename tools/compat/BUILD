exports_files(
    ["collnet_puppet.py"],
    visibility = ["//:tools_and_above"],
)
