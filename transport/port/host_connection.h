#ifndef WEFT_TRANSPORT_PORT_HOST_CONNECTION_H_
#define WEFT_TRANSPORT_PORT_HOST_CONNECTION_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "transport/channel/fabric_channel.h"
#include "transport/channel/mapped_channel.h"
#include "transport/link/control_link.h"
#include "transport/network.h"
#include "transport/port/handshake.h"
#include "transport/port/host_port.h"

namespace weft::transport {

// A real connection: a control link, and the handshake on it that sets up the channel.
//
// Each end sends an Offer. If the dialling end could reach the other's Unix socket the channel is
// mapped, and exists once both say Ready. Otherwise each inserts the other's fabric address, asking
// for its keys if it was not given them, and says Ready. Only then may a write be posted, and a
// first query proves that a lane works. Keys and Ready are repeated for each new generation.
//
// With kFeaturePaths the dialling end first sends the Path on which it was answered. Each end opens
// a rail on its address there, and then sends its keys.
class HostConnection final : public Connection {
 public:
  // `keys` are the peer's, or empty.
  HostConnection(HostPort& port, int peer_index, std::string_view keys);
  ~HostConnection() override;

  // One of these, once.
  void Dial(std::string_view handle, int index_there);
  void Accept();

  void Send(std::string_view message) override;
  std::optional<std::string> Receive() override;
  bool Delivered() const override { return link_.delivered(); }
  absl::Status status() const override;
  std::string Pending() const override;
  int silent_ticks() const override;
  int stalled_ticks() const override { return stalled_ticks_; }
  std::vector<std::string> Lanes() const override;
  void HangUp() override;

  // For the port. Poll returns whether the channel has just become usable.
  bool Poll();
  void Tick();
  void PrepareSleep(SleepPlan& plan);
  // Whether only a renewal will get its data through. Then these two run before and after it.
  bool wedged() const;
  void Unbind();
  void OnRenewed();

 private:
  void SendOffer();
  void OnLinkChanged();
  absl::Status Handle(std::string_view bytes);
  absl::Status HandleOffer(const Offer& offer);
  absl::Status OpenMapped(Listener::MappedOffer offer, bool dialled);
  absl::Status TakePath(const Path& path);
  bool awaits_path() const {
    return (common_versions_.features & kFeaturePaths) != 0 && !path_.has_value();
  }
  absl::Status HandleKeys();
  absl::Status HandleReady(std::string_view content);
  void LookForShortage();
  void LogLaneChanges();
  void Fail(absl::Status status);

  HostPort& port_;
  const int peer_index_;
  std::string keys_;
  ControlLink link_;
  std::optional<uint32_t> index_there_;  // From the peer's offer.
  std::optional<Path> path_;
  int stalled_ticks_ = 0;
  int unconnected_ticks_ = 0;  // Since it was last bound.
  std::unique_ptr<MappedChannel> mapped_;
  std::unique_ptr<FabricChannel> fabric_;
  std::optional<RailPlan> plan_;  // While the fabric channel is bound.
  uint32_t lanes_down_ = 0;       // As last logged.
  std::deque<std::string> inbox_;
  absl::Status status_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_PORT_HOST_CONNECTION_H_
