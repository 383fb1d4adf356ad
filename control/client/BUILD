package(default_visibility = ["//:control_and_above"])

cc_library(
    name = "weft_h",
    hdrs = ["weft.h"],
    includes = ["."],
)
