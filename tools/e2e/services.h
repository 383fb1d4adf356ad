// Weft's own programs, for tests and benchmarks.
#ifndef WEFT_TOOLS_E2E_SERVICES_H_
#define WEFT_TOOLS_E2E_SERVICES_H_

#include <string>
#include <vector>

#include "tools/e2e/process.h"

namespace weft::e2e {

inline constexpr char kWeftd[] = "tools/weftd/weftd";
inline constexpr char kWeftctl[] = "tools/weftctl/weftctl";

// "127.0.0.1:PORT", where nothing listened a moment ago.
std::string FreeAddress();

// `weftd coordinator`, listening by the time it is constructed. Throws if it does not start.
class Coordinator : public Process {
 public:
  explicit Coordinator(const std::string& listen = "127.0.0.1:0");

  const std::string& address() const { return address_; }
  // What a rank needs to join `job` here.
  Environment RankEnvironment(const std::string& job, int rank, int size) const;
  // Runs `weftctl --coordinator ADDRESS arguments...`.
  Result Ctl(const std::vector<std::string>& arguments) const;

 private:
  std::string address_;
};

// The address in a service's line "`what` on ADDRESS". Throws if none comes.
std::string AwaitAddress(Process& service, const std::string& what);

}  // namespace weft::e2e

#endif  // WEFT_TOOLS_E2E_SERVICES_H_
