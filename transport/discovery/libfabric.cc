#include "transport/discovery/libfabric.h"

#include <dlfcn.h>
#include <link.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "transport/discovery/machine.h"

namespace weft::transport {
namespace {

constexpr char kSiteName[] = "libfabric.so.1";
// tools/dev/package.sh renames the packaged library and its symbols.
constexpr char kPackagedName[] = "libweft-fabric.so.1";
constexpr char kPackagedPrefix[] = "weft_";
// That of the headers' structs, which came with libfabric 1.20. Later libraries keep it.
constexpr char kAbi[] = "FABRIC_1.7";

struct Library : Libfabric {
  decltype(&fi_getinfo) getinfo = nullptr;
  decltype(&fi_freeinfo) freeinfo = nullptr;
  decltype(&fi_dupinfo) dupinfo = nullptr;
  decltype(&fi_fabric) fabric = nullptr;
  decltype(&fi_version) version = nullptr;
  decltype(&fi_strerror) strerror = nullptr;

  bool Try(const std::string& name, int flags = 0);
};

// Nothing is unloaded: a library may have installed handlers.
bool Library::Try(const std::string& name, int flags) {
  void* const handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | flags);
  link_map* map = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) {
    const char* const error = dlerror();  // NOLINT(concurrency-mt-unsafe): kept for each thread.
    if (error != nullptr && flags == 0 && std::string_view(error).find(name + ": cannot open") != 0)
      passed_over.emplace_back(error);
    return false;
  }
  packaged = name == kPackagedName;
  const auto find = [&]<typename Function>(Function& function, const char* symbol,
                                           const char* abi) {
    const std::string full = absl::StrCat(packaged ? kPackagedPrefix : "", symbol);
    function = reinterpret_cast<Function>(dlvsym(handle, full.c_str(), abi));
    return function != nullptr;
  };
  if (find(getinfo, "fi_getinfo", kAbi) && find(freeinfo, "fi_freeinfo", kAbi) &&
      find(dupinfo, "fi_dupinfo", kAbi) && find(fabric, "fi_fabric", "FABRIC_1.1") &&
      find(version, "fi_version", "FABRIC_1.0") && find(strerror, "fi_strerror", "FABRIC_1.0")) {
    path = map->l_name;
    return true;
  }
  const std::string why = absl::StrCat(map->l_name, " is older than 1.20");
  if (std::ranges::count(passed_over, why) == 0) passed_over.push_back(why);
  return false;
}

std::vector<std::string> SiteCandidates() {
  std::vector<std::string> names;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): as Discover says.
  if (const char* const folders = std::getenv("LD_LIBRARY_PATH"); folders != nullptr) {
    for (const std::string_view folder : absl::StrSplit(folders, ':', absl::SkipEmpty()))
      names.push_back(absl::StrCat(folder, "/", kSiteName));
  }
  std::erase_if(names, [](const std::string& name) { return access(name.c_str(), F_OK) != 0; });
  if (!HasRdmaDevice()) return names;
  // Where EFA's installer puts it. A distribution's build has no CUDA, so it comes after.
  for (const char* folder : {"/opt/amazon/efa/lib64/", "/opt/amazon/efa/lib/", ""})
    names.push_back(absl::StrCat(folder, kSiteName));
  return names;
}

const Library& Get() {
  static const Library* const chosen = [] {
    auto* const library = new Library;
    if (library->Try(kSiteName, RTLD_NOLOAD)) return library;
    // Another site's library would bind to the functions of an old one that the process holds.
    for (const std::string& name :
         library->passed_over.empty() ? SiteCandidates() : std::vector<std::string>()) {
      // PSM's libraries, which a site's may need, take over the trainer's signals as they load.
      for (const char* variable : {"IPATH_NO_BACKTRACE", "HFI_NO_BACKTRACE"})
        setenv(variable, "1", /*replace=*/0);  // NOLINT(concurrency-mt-unsafe): as Discover says.
      if (library->Try(name)) return library;
    }
    library->Try(kPackagedName, RTLD_NOLOAD);
    return library;
  }();
  return *chosen;
}

}  // namespace

const Libfabric& LoadedLibfabric() { return Get(); }

}  // namespace weft::transport

// Discover calls none of these unless a library was found.
// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
int fi_getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
               const fi_info* hints, fi_info** info) {
  return weft::transport::Get().getinfo(version, node, service, flags, hints, info);
}
void fi_freeinfo(fi_info* info) { weft::transport::Get().freeinfo(info); }
fi_info* fi_dupinfo(const fi_info* info) { return weft::transport::Get().dupinfo(info); }
int fi_fabric(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) {
  return weft::transport::Get().fabric(attributes, fabric, context);
}
uint32_t fi_version() { return weft::transport::Get().version(); }
const char* fi_strerror(int error) { return weft::transport::Get().strerror(error); }
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
