#include "transport/discovery/interface_filter.h"

#include <algorithm>
#include <string_view>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace weft::transport {
namespace {

// NCCL_SOCKET_IFNAME's syntax: prefixes, or exact names after '='; a leading '^' negates the list.
class NameList {
 public:
  explicit NameList(std::string_view text)
      : negated_(absl::ConsumePrefix(&text, "^")), exact_(absl::ConsumePrefix(&text, "=")) {
    for (const std::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
      names_.push_back(absl::StripAsciiWhitespace(item.substr(0, item.find(':'))));
    }
  }

  bool Names(std::string_view name) const { return !negated_ && Lists(name); }
  bool Allows(std::string_view name) const { return names_.empty() || Lists(name) != negated_; }

 private:
  bool Lists(std::string_view name) const {
    return std::ranges::any_of(names_, [&](std::string_view item) {
      return exact_ ? name == item : name.starts_with(item);
    });
  }

  const bool negated_;
  const bool exact_;
  std::vector<std::string_view> names_;
};

// One address of one interface on its way through the filters.
struct Entry {
  const Interface* interface;
  base::Address address;
  bool named;
  std::string dropped;  // Why; empty while it is in the running.

  // Lower reaches more hosts.
  int scope() const { return address.loopback() ? 2 : static_cast<int>(address.link_local()); }
};

std::string DefaultFilter(const Entry& entry) {
  if (!entry.interface->up) return "down; bring it up";
  if (entry.address.link_local() && entry.address.version == 6) {
    // Its scope is an interface index, which means nothing to another host.
    return "IPv6 link-local, which peers cannot dial; give it another address";
  }
  if (entry.named) return "";
  if (entry.address.link_local()) return "link-local; name it in WEFT_IFNAME to use it";
  if (entry.interface->name == "docker0") {
    return "excluded by default; name it in WEFT_IFNAME to use it";
  }
  return "";
}

std::string UserFilter(const Entry& entry, const NameList& list, const DiscoveryOptions& options) {
  const std::string& name = entry.interface->name;
  if (!list.Allows(name)) {
    return absl::StrCat("left out by ", options.interfaces_variable, "=", options.interfaces);
  }
  if (!entry.named && std::ranges::count(options.excluded_interfaces, name) > 0) {
    return "in OFI_NCCL_EXCLUDE_TCP_IF; remove it there or name it in WEFT_IFNAME";
  }
  return "";
}

// The wanted version, unless the other reaches more hosts. `entries` is sorted.
int ChooseVersion(const std::vector<Entry>& entries, int wanted) {
  const auto running = [](const Entry& entry) { return entry.dropped.empty(); };
  const auto best = std::ranges::find_if(entries, running);
  const bool available = std::any_of(best, entries.end(), [&](const Entry& entry) {
    return running(entry) && entry.scope() == best->scope() && entry.address.version == wanted;
  });
  return available || best == entries.end() ? wanted : best->address.version;
}

std::string Reason(const Entry& entry, const DiscoveryOptions& options) {
  std::string reason = entry.address.loopback() ? "nothing but loopback is usable" : "usable";
  if (entry.named) reason = absl::StrCat("named in ", options.interfaces_variable);
  if (entry.address.version == 6) {
    reason += options.prefer_ipv6 ? "; IPv6 as OFI_NCCL_USE_IPV6_TCP asks" : "; no usable IPv4";
  } else if (options.prefer_ipv6) {
    reason += "; no usable IPv6";
  }
  return reason;
}

}  // namespace

std::vector<Device> FilterInterfaces(const std::vector<Interface>& interfaces,
                                     const DiscoveryOptions& options,
                                     std::vector<std::string>& left_out,
                                     std::vector<Device>* spares) {
  const NameList list(options.interfaces);
  std::vector<Entry> entries;
  for (const Interface& interface : interfaces) {
    for (const base::Address& address : interface.addresses) {
      Entry entry{&interface, address, list.Names(interface.name)};
      entry.dropped = DefaultFilter(entry);
      entries.push_back(entry);
    }
  }
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) {
    return std::tuple(entry.scope(), -int64_t{entry.interface->mbps}, entry.interface->name);
  });

  // Decided before the user's filters: a job that lost its network to one of those should hear so,
  // not carry on over loopback.
  const bool networked = std::ranges::any_of(entries, [](const Entry& entry) {
    return entry.dropped.empty() && !entry.address.loopback();
  });
  for (Entry& entry : entries) {
    if (std::string why = UserFilter(entry, list, options); !why.empty()) {
      entry.dropped = std::move(why);
    } else if (entry.dropped.empty() && entry.address.loopback() && networked && !entry.named) {
      entry.dropped = "loopback; name it in WEFT_IFNAME to use it";
    }
  }

  const int version = ChooseVersion(entries, options.prefer_ipv6 ? 6 : 4);
  std::vector<Device> devices;
  const auto chosen = [&](const Entry& entry) {
    return std::ranges::count(devices, entry.interface->name, &Device::name) > 0;
  };
  for (Entry& entry : entries) {
    if (!entry.dropped.empty()) continue;
    Device device{.name = entry.interface->name,
                  .pci_path = entry.interface->pci_path,
                  .mbps = entry.interface->mbps,
                  .address = entry.address,
                  .reason = Reason(entry, options),
                  .idle = entry.interface->idle};
    if (entry.address.version == version && !chosen(entry)) {
      devices.push_back(std::move(device));
      continue;
    }
    entry.dropped = absl::StrCat("not IPv", version, "; OFI_NCCL_USE_IPV6_TCP picks the version");
    if (spares != nullptr && entry.scope() == 0) spares->push_back(std::move(device));
  }
  for (const Entry& entry : entries) {
    if (chosen(entry)) continue;
    left_out.push_back(
        absl::StrCat(entry.interface->name, " ", entry.address.ToString(), ": ", entry.dropped));
  }
  return devices;
}

}  // namespace weft::transport
