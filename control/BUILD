package(default_visibility = ["//:control_and_above"])
