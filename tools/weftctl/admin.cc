#include "tools/weftctl/admin.h"

#include <poll.h>

#include <iostream>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "base/unix_socket.h"
#include "collnet/agent/messages.h"
#include "collnet/settings.h"
#include "tools/weftctl/host_sidecar.h"

namespace weft::weftctl {
namespace {

absl::StatusOr<std::string> AskForAddress(const std::string& path, Nanos timeout) {
  WEFT_ASSIGN_OR_RETURN(const base::Fd socket, base::ConnectUnix(path));
  WEFT_RETURN_IF_ERROR(base::SendPacket(socket, agent::Encode(agent::FindAdmin{})).status());
  pollfd entry{.fd = socket.get(), .events = POLLIN};
  poll(&entry, 1, static_cast<int>(timeout / kMillisecond));
  WEFT_ASSIGN_OR_RETURN(const auto packet, base::ReceivePacket(socket));
  const auto answer = packet ? agent::DecodeToRank(packet->bytes) : std::nullopt;
  if (const auto* admin = answer ? std::get_if<agent::AdminAddress>(&*answer) : nullptr) {
    return admin->address;
  }
  return absl::UnavailableError(absl::StrCat("no answer from the sidecar at ", path));
}

absl::StatusOr<std::unique_ptr<control::AdminClient>> Connect(std::string address, Nanos timeout) {
  if (address.starts_with('@') || address.find(':') == std::string::npos) {
    WEFT_ASSIGN_OR_RETURN(address, AskForAddress(address, timeout));
  }
  auto client = std::make_unique<control::AdminClient>(address, timeout, /*sidecar=*/true);
  WEFT_RETURN_IF_ERROR(client->Version().status());
  return client;
}

}  // namespace

absl::StatusOr<std::unique_ptr<control::AdminClient>> ConnectAdmin(const Globals& globals) {
  if (!globals.sidecar.empty()) return Connect(globals.sidecar, globals.timeout);
  auto client = std::make_unique<control::AdminClient>(globals.coordinator, globals.timeout);
  absl::Status status = client->Version().status();
  if (status.ok()) return client;
  if (!absl::IsUnavailable(status)) return status;
  if (const auto& settings = collnet::ProcessSettings(); settings.ok()) {
    for (const std::string& socket :
         {settings->sidecar, OwnSidecarSocket(*settings, globals.coordinator),
          OwnSidecarSocket(*settings, "")}) {
      auto local = Connect(socket, globals.timeout);
      if (!local.ok()) continue;
      std::cerr << "weftctl: the coordinator does not answer, so this covers only the ranks of "
                   "this pod's sidecar\n";
      return local;
    }
  }
  return absl::UnavailableError(absl::StrCat(
      status.message(), "; check --coordinator, or ask a sidecar with --sidecar PATH"));
}

void JobChoice::Declare(cli::Command& verb) {
  verb.Option("JOB", job, "As `weftctl jobs` shows it; may be left out if there is one job");
  verb.Flag("--previous", previous, "The attempt before the latest");
}

v1::JobRequest JobChoice::request() const {
  v1::JobRequest request;
  request.set_job(base::Printable(job));
  request.set_previous(previous);
  return request;
}

}  // namespace weft::weftctl
