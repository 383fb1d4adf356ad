#include <cstdlib>

#include "tools/cli/command.h"
#include "tools/weftd/roles.h"

int main(int argc, char** argv) {
  using weft::cli::Command;
  // Services use only host memory. A libfabric with CUDA would otherwise take memory on GPU 0.
  setenv("FI_HMEM", "system", /*replace=*/0);  // NOLINT(concurrency-mt-unsafe): no thread yet.
  return Command::Main(argc, argv, "weftd", "Weft's services. Each runs until SIGTERM.",
                       "weftd coordinator --listen 0.0.0.0:7470", [](Command weftd) {
                         weft::weftd::AddCoordinator(weftd);
                         weft::weftd::AddReducer(weftd);
                         weft::weftd::AddSidecar(weftd);
                         weft::weftd::AddWebhook(weftd);
                       });
}
