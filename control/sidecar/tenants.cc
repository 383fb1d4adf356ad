#include "control/sidecar/tenants.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "base/unix_socket.h"

namespace weft::control {
namespace {

constexpr size_t kMaxTenants = 256;

}  // namespace

Tenants::Tenants(Options options)
    : options_(std::move(options)), reaper_(kSecond, [this] { Reap(); }) {}

Tenants::~Tenants() {
  const std::scoped_lock lock(entries_mutex_);
  for (const Entry& entry : entries_) entry.tenant->Evict();
  for (Entry& entry : entries_) entry.thread.join();
  entries_.clear();
}

void Tenants::Reap() {
  const std::scoped_lock lock(entries_mutex_);
  entries_.remove_if([](Entry& entry) {
    if (entry.ended) entry.thread.join();
    return !entry.thread.joinable();
  });
}

void Tenants::Admit(base::Fd socket, agent::tenancy::Join join, base::Fd page) {
  Reap();
  const std::scoped_lock lock(entries_mutex_);
  if (entries_.size() == kMaxTenants) {
    const agent::tenancy::Reply refusal{
        static_cast<int32_t>(absl::StatusCode::kResourceExhausted),
        absl::StrCat("a sidecar runs at most ", kMaxTenants, " communicators")};
    return base::SendPacket(socket, base::Encode(refusal)).IgnoreError();
  }
  Tenant::Parts parts{
      options_.coordinator, [this] { return Host(); },
      [this, process = join.incarnation](int64_t bytes) { return Charge(process, bytes); }};
  Entry& entry = entries_.emplace_back();
  entry.tenant = std::make_unique<Tenant>(std::move(socket), std::move(join), std::move(parts));
  entry.page = std::move(page);
  absl::StatusOr<std::thread> thread = base::StartThread("weft-tenant", [&entry] {
    entry.tenant->Serve(entry.page);
    entry.ended = true;
  });
  if (thread.ok()) {
    entry.thread = *std::move(thread);
  } else {
    base::LogWarning(thread.status().message());
    entries_.pop_back();
  }
}

absl::StatusOr<transport::Host*> Tenants::Host() {
  const std::scoped_lock lock(mutex_);
  if (host_ == nullptr) {
    WEFT_ASSIGN_OR_RETURN(host_, transport::Host::Create(options_.host));
  }
  return host_.get();
}

absl::Status Tenants::Charge(uint64_t process, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  const int64_t total = bytes + (charged_.contains(process) ? charged_[process] : 0);
  if (std::cmp_greater(total, options_.memory_bytes)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("this process would hold ", base::BytesText(static_cast<double>(total)),
                     " in its sidecar, which allows ",
                     base::BytesText(static_cast<double>(options_.memory_bytes)),
                     "; raise the sidecar's --client-memory"));
  }
  charged_[process] = total;
  if (total == 0) charged_.erase(process);
  return absl::OkStatus();
}

}  // namespace weft::control
