# Each layer may be used by itself and by the layers above it. Packages name these groups as their
# visibility, so a dependency that points upwards fails the build.

package_group(
    name = "tools_and_above",
    packages = ["//tools/..."],
)

package_group(
    name = "api_and_above",
    includes = [":tools_and_above"],
    packages = ["//api/..."],
)

package_group(
    name = "control_and_above",
    includes = [":api_and_above"],
    packages = ["//control/..."],
)

package_group(
    name = "collnet_and_above",
    includes = [":control_and_above"],
    packages = ["//collnet/..."],
)

package_group(
    name = "transport_and_above",
    includes = [":collnet_and_above"],
    packages = ["//transport/..."],
)

package_group(
    name = "metrics_and_above",
    includes = [":transport_and_above"],
    packages = ["//metrics/..."],
)

package_group(
    name = "base_and_above",
    includes = [":metrics_and_above"],
    packages = ["//base/..."],
)

exports_files([
    "LICENSE",
    "docs/metrics.md",
    "docs/settings.md",
])
