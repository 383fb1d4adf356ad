#include "api/c/config.h"

#include <array>
#include <cstddef>
#include <cstring>
#include <functional>

#include "absl/strings/str_cat.h"
#include "base/signature_check.h"
#include "base/status.h"
#include "base/units.h"
#include "collnet/group_options.h"

namespace weft::api {
namespace {

constexpr weft_config kDefaults = WEFT_CONFIG_INIT;

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// By version: where its last field ends. A version only adds fields after those.
constexpr std::array<size_t, WEFT_CONFIG_VERSION + 1> kConfigBytes = {
    0, offsetof(weft_config, join_timeout_ms) + sizeof(weft_config::join_timeout_ms),
    offsetof(weft_config, compress) + sizeof(weft_config::compress),
    offsetof(weft_config, exchange_context) + sizeof(weft_config::exchange_context)};
static_assert(sizeof(weft_config) - kConfigBytes.back() < alignof(weft_config),
              "list the new version");

// A program that was built for an earlier version has a shorter struct. The rest gets its defaults.
absl::StatusOr<weft_config> ReadConfig(const weft_config* given) {
  weft_config config = kDefaults;
  if (given == nullptr) return config;
  const uint32_t version = given->version;
  if (version == 0) return Invalid("weft_config.version is 0; start from WEFT_CONFIG_INIT");
  if (version > WEFT_CONFIG_VERSION) {
    return absl::UnimplementedError(
        absl::StrCat("weft_config.version is ", version, " but this libweft reads up to ",
                     WEFT_CONFIG_VERSION, "; start from WEFT_CONFIG_INIT, or use a newer libweft"));
  }
  std::memcpy(&config, given, kConfigBytes[version]);
  return config;
}

absl::Status ResolvePlace(const weft_config& config, const collnet::Settings& settings,
                          control::RendezvousOptions& options) {
  const bool own_rank = config.rank != kDefaults.rank;
  const bool own_size = config.size != kDefaults.size;
  WEFT_ASSIGN_OR_RETURN(options.rank, own_rank ? config.rank : settings.rank);
  WEFT_ASSIGN_OR_RETURN(options.size, own_size ? config.size : settings.world_size);
  if (options.size < 1 || options.size > collnet::kMaxRanks) {
    return Invalid(own_size ? "weft_config.size" : "WORLD_SIZE", " is ", options.size,
                   "; expected a value from 1 to ", collnet::kMaxRanks);
  }
  if (InRange(options.rank, options.size)) return absl::OkStatus();
  return OutOfRange(own_rank ? "weft_config.rank" : "RANK", options.rank, options.size);
}

absl::Status CheckCoordinator(const control::RendezvousOptions& options) {
  if (options.coordinator.empty()) {
    return Invalid("WEFT_COORDINATOR is not set; set it to the HOST:PORT of `weftd coordinator`, ",
                   "or start the job with `weftctl run`");
  }
  if (const absl::Status status = base::CheckHostPort(options.coordinator); !status.ok()) {
    return Invalid("weft_config.coordinator is \"", options.coordinator, "\"; ", status.message());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<control::RendezvousOptions> ResolveConfig(const weft_config* given,
                                                         const collnet::Settings& settings) {
  WEFT_ASSIGN_OR_RETURN(const weft_config config, ReadConfig(given));
  control::RendezvousOptions options{
      .coordinator = config.coordinator != nullptr ? config.coordinator : settings.coordinator,
      .job = config.job != nullptr ? config.job : settings.job,
      .attempt = settings.attempt,
      .name = config.name != nullptr ? config.name : "",
      .timeout = settings.join_timeout};
  WEFT_RETURN_IF_ERROR(ResolvePlace(config, settings, options));
  if (config.join_timeout_ms > 0) {
    options.timeout = config.join_timeout_ms * kMillisecond;
  } else if (config.join_timeout_ms != kDefaults.join_timeout_ms) {
    return Invalid("weft_config.join_timeout_ms is ", config.join_timeout_ms,
                   "; expected a positive value, or -1 for WEFT_JOIN_TIMEOUT");
  }
  if (options.size == 1) return options;
  // A sidecar that runs the data path meets the others itself.
  if (config.exchange != nullptr && !settings.sidecar_progress) {
    options.exchange = std::bind_front(config.exchange, config.exchange_context);
    if (!options.coordinator.empty()) WEFT_RETURN_IF_ERROR(CheckCoordinator(options));
    return options;
  }
  if (!settings.sidecar_progress) WEFT_RETURN_IF_ERROR(CheckCoordinator(options));
  // With a default name, two jobs that share a coordinator could sum each other's data.
  if (options.job.empty()) return Invalid("WEFT_JOB is not set; give every rank the job's name");
  return options;
}

absl::StatusOr<collnet::Compression> ResolveCompression(const weft_config* given,
                                                        const collnet::Settings& settings) {
  WEFT_ASSIGN_OR_RETURN(const weft_config config, ReadConfig(given));
  if (config.compress == kDefaults.compress) return settings.compression;
  if (config.compress < WEFT_COMPRESS_OFF || config.compress > WEFT_COMPRESS_INT8) {
    return Invalid("weft_config.compress is ", config.compress,
                   "; expected a weft_compress, or -1 for WEFT_COMPRESS");
  }
  return static_cast<collnet::Compression>(config.compress);
}

}  // namespace weft::api
