// weftd's subcommands, one file each.
#ifndef WEFT_TOOLS_WEFTD_ROLES_H_
#define WEFT_TOOLS_WEFTD_ROLES_H_

#include "tools/cli/command.h"

namespace weft::weftd {

void AddCoordinator(cli::Command weftd);
void AddReducer(cli::Command weftd);
void AddSidecar(cli::Command weftd);
void AddWebhook(cli::Command weftd);

}  // namespace weft::weftd

#endif  // WEFT_TOOLS_WEFTD_ROLES_H_
