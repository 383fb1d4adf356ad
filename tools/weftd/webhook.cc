#include "control/kubernetes/webhook.h"

#include <functional>
#include <memory>
#include <string>

#include "base/status.h"
#include "control/kubernetes/https.h"
#include "metrics/exporter.h"
#include "tools/cli/daemon.h"
#include "tools/weftd/roles.h"

namespace weft::weftd {
namespace {

struct Flags {
  std::string listen = "127.0.0.1:9443";
  std::string metrics = "127.0.0.1:0";
  std::string tls;
  kubernetes::Webhook::Files files;
};

cli::Outcome Run(const Flags& flags) {
  using kubernetes::Webhook;
  const cli::Daemon daemon;
  Webhook webhook(flags.files);
  WEFT_RETURN_IF_ERROR(webhook.CheckFiles());
  WEFT_ASSIGN_OR_RETURN(const auto server, kubernetes::HttpsServer::Start(
                                               flags.listen, flags.tls, "/mutate",
                                               std::bind_front(&Webhook::Answer, &webhook)));
  WEFT_ASSIGN_OR_RETURN(
      const auto exporter,
      metrics::Exporter::Start(flags.metrics, std::bind_front(&Webhook::Collect, &webhook)));
  cli::Daemon::Announce("webhook listening", server->address());
  cli::Daemon::Announce("metrics", exporter->address());
  daemon.WaitForStop();
  return 0;
}

}  // namespace

void AddWebhook(cli::Command weftd) {
  cli::Command command = weftd.Subcommand(
      "webhook", "Add Weft to new Kubernetes pods that have the label weft-job",
      "weftd webhook --listen 0.0.0.0:9443 --tls /etc/weft/tls --pod /etc/weft/pod.json");
  auto flags = std::make_shared<Flags>();
  command.Option("--listen", flags->listen, "HOST:PORT for HTTPS, where the path is /mutate");
  command.Required("--tls", flags->tls, "A folder with tls.crt and tls.key");
  command.Required("--pod", flags->files.fragment, "What to add, as a pod's JSON");
  command.Option("--ca", flags->files.ca, "The coordinator's CA, for the annotation weft-ca");
  command.Option("--metrics", flags->metrics, "HOST:PORT for /metrics, /healthz and /readyz");
  command.Action([flags] { return Run(*flags); });
}

}  // namespace weft::weftd
