// Channels and control links between real ports, on whichever provider FI_PROVIDER names.
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <vector>

#include "base/encoding.h"
#include "base/memory.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "transport/host.h"
#include "transport/link/frame_socket.h"
#include "transport/link/frames.h"
#include "transport/link/listen_handle.h"
#include "transport/link/strangers.h"
#include "transport/port/handshake.h"
#include "transport/port/worker.h"

namespace weft::transport {
namespace {

using ::testing::HasSubstr;

constexpr Geometry kGeometry = {{64 << 10, 4096}, {64 << 10, 4096}};

// Two ports on one loop, which the test drives.
class PortTest : public testing::Test {
 protected:
  void Start(HostOptions options = {}) {
    options.discovery.interfaces = "lo";
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets it.
    if (const char* provider = std::getenv("FI_PROVIDER")) options.discovery.provider = provider;
    host_ = *Host::Create(options);
    worker_ = *host_->AcquireWorker();
    lock_ = std::unique_lock(worker_->loop());
    for (auto& port : ports_) {
      port = *worker_->OpenPort({});
      ASSERT_EQ(port->Provision(1, kGeometry), absl::OkStatus());
    }
  }
  void Connect(const std::string& handle) {
    a_ = ports_[0]->Dial(0, {handle}, 0);
    b_ = ports_[1]->Accept(0, "");
  }
  void Connect() {
    Connect(ports_[1]->contact().handle);
    ASSERT_TRUE(Await([&] { return a_->channel() != nullptr && b_->channel() != nullptr; }))
        << a_->status();
  }
  bool Await(absl::FunctionRef<bool()> done) {
    return worker_->loop().Drive(done, base::Now() + 40 * kSecond);
  }

  // Records of many sizes, around the ring many times.
  void Pump(int records) {
    const auto record = [](int number) {
      return std::string(std::minstd_rand(number + 1)() % 16000 + 1, static_cast<char>(number));
    };
    int sent = 0;
    int received = 0;
    EXPECT_TRUE(Await([&] {
      for (; sent < records; ++sent) {
        const std::string text = record(sent);
        std::byte* slot = a_->channel()->Reserve(0, text.size());
        if (slot == nullptr) break;
        std::memcpy(slot, text.data(), text.size());
        a_->channel()->Commit(0, text.size());
      }
      Channel& in = *b_->channel();
      for (auto bytes = in.Peek(0); !bytes.empty(); bytes = in.Peek(0)) {
        EXPECT_TRUE(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()) ==
                    record(received++));
        in.Release(0, in.Skip(0));
      }
      return received == records;
    }));
  }

  ListenHandle Handle() const { return *ListenHandle::Parse(ports_[1]->contact().handle); }

  std::unique_ptr<Host> host_;
  std::shared_ptr<Worker> worker_;
  std::unique_lock<Loop> lock_;
  std::array<base::Mapping, 2> buffers_;
  std::array<Regions, 2> regions_;
  std::array<std::unique_ptr<Port>, 2> ports_;
  std::unique_ptr<Connection> a_;
  std::unique_ptr<Connection> b_;
};

// The parameter is the rails on each device.
class LanesTest : public PortTest, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(Rails, LanesTest, testing::Values(1, 3));

TEST_P(LanesTest, CarryRecordsAndDirectWrites) {
  Start({.rails_per_device = GetParam()});
  Connect();
  EXPECT_EQ(a_->fabric_channel()->lanes().size(),
            GetParam() * std::ssize(host_->discovery().devices));
  Pump(1000);

  constexpr size_t kBytes = 3 << 20;
  for (const int end : {0, 1}) {
    buffers_[end] = *base::Mapping::Anonymous(kBytes);
    regions_[end] = *ports_[end]->Register({{buffers_[end].data(), kBytes}});
  }
  for (size_t i = 0; i < kBytes; ++i) buffers_[0].data()[i] = static_cast<std::byte>(i % 251);
  std::vector<RemoteBuffer> targets;
  for (const auto& region : regions_[1]) targets.push_back(region->Remote(buffers_[1].data()));
  constexpr size_t kWrites = 40;
  constexpr size_t kEach = kBytes / kWrites;
  for (size_t i = 0; i < kWrites; ++i) {
    a_->fabric_channel()->direct().Write(regions_[0], {buffers_[0].data() + i * kEach, kEach},
                                         targets.data(), i * kEach);
  }
  ASSERT_TRUE(Await([&] { return a_->fabric_channel()->direct().done() == kWrites; }));
  EXPECT_EQ(b_->fabric_channel()->direct().arrived(), kWrites);
  EXPECT_EQ(std::memcmp(buffers_[0].data(), buffers_[1].data(), kWrites * kEach), 0);
}

TEST_F(PortTest, AProcessOpensNoMoreEndpointsThanItsQuota) {
  Start({.rails_per_device = 1, .most_endpoints = 2});
  const auto provision = [&] { return (*worker_->OpenPort({}))->Provision(1, kGeometry); };
  EXPECT_THAT(provision().ToString(), HasSubstr("raise WEFT_ENDPOINTS"));
  ports_[1].reset();
  EXPECT_EQ(provision(), absl::OkStatus());
}

TEST_F(PortTest, ResetConnectionsLoseNothing) {
  Start();
  Connect();
  const uint16_t control = Handle().addresses[0].port;
  for (int round = 0; round < 3; ++round) {
    a_->Send(std::to_string(round));
    for (int fd = 0; fd < 256; ++fd) {
      sockaddr_in peer{};
      socklen_t size = sizeof(peer);
      if (getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size) == 0 &&
          ntohs(peer.sin_port) == control)
        shutdown(fd, SHUT_RDWR);
    }
    b_->Send("back");
    std::optional<std::string> there;
    std::optional<std::string> back;
    ASSERT_TRUE(Await(
        [&] { return (there || (there = b_->Receive())) && (back || (back = a_->Receive())); }));
    EXPECT_EQ(there, std::to_string(round));
  }
  EXPECT_EQ(b_->Receive(), std::nullopt);
  Pump(10);
}

TEST_F(PortTest, WritesToAClosedPortTouchNothingAndDisturbNoOther) {
  Start();
  Connect();
  // Later ports get the memory of earlier ones, whose completions must not reach them.
  for (int round = 0; round < 8; ++round) {
    auto sender = *worker_->OpenPort({});
    auto closing = *worker_->OpenPort({});
    for (Port* port : {sender.get(), closing.get()})
      ASSERT_TRUE(port->Provision(1, kGeometry).ok());
    const auto out = sender->Dial(0, closing->contact(), 0);
    auto in = closing->Accept(0, "");
    ASSERT_TRUE(Await([&] { return out->channel() != nullptr && in->channel() != nullptr; }));
    for (Channel* channel : {out->channel(), in->channel()}) {
      while (channel->Reserve(0, 16000) != nullptr) channel->Commit(0, 16000);
      channel->Flush();
    }
    in.reset();
    closing.reset();
    Pump(50);
    EXPECT_TRUE(Await([&] { return !out->status().ok(); }));
  }
}

TEST_F(PortTest, EitherEndSeesADeathWithoutWaiting) {
  Start();
  Connect();
  a_.reset();
  ports_[0].reset();
  ASSERT_TRUE(Await([&] { return !b_->status().ok(); }));
  EXPECT_THAT(b_->status().message(), HasSubstr("no longer listens"));
}

TEST_F(PortTest, AHandleFromAnotherRunIsTurnedAwayAndCounted) {
  Start();
  for (size_t word = 0; word < 3; ++word) {
    ListenHandle stale = Handle();
    ++(word < 2 ? stale.credentials.secret[word] : stale.credentials.incarnation);
    const uint64_t before = strangers;
    b_.reset();
    Connect(stale.Encode());
    ASSERT_TRUE(Await([&] { return !a_->status().ok() || a_->channel() != nullptr; }));
    ASSERT_THAT(a_->status().message(), HasSubstr("another process or group")) << word;
    EXPECT_EQ(strangers, before + 1);
    EXPECT_EQ(b_->status(), absl::OkStatus());
  }
}

TEST_F(PortTest, AMessageWithoutTheEndpointsSecretIsDroppedAndCounted) {
  Start();
  // Without kFeaturePaths, it goes by the keys that it is given.
  ports_[0] = *worker_->OpenPort({.versions = {1, 1}});
  ASSERT_EQ(ports_[0]->Provision(1, kGeometry), absl::OkStatus());
  PortKeys keys = *base::Decode<PortKeys>(ports_[1]->contact().keys);
  for (PortKeys::RailKeys& rail : keys.rails) ++rail.name.secret;
  const uint64_t before = strangers;
  a_ = ports_[0]->Dial(0, {ports_[1]->contact().handle, base::Encode(keys)}, 0);
  b_ = ports_[1]->Accept(0, "");
  ASSERT_TRUE(Await([&] { return strangers > before || a_->channel() != nullptr; }));
  EXPECT_EQ(a_->channel(), nullptr);
}

TEST_F(PortTest, ANewerPeerIsTakenIfItsRangeReachesBack) {
  Start();
  ListenHandle newer = Handle();
  newer.preamble.newest = kWireVersions.newest + 5;
  Connect(newer.Encode() + "fields of a later version");
  EXPECT_TRUE(Await([&] { return a_->channel() != nullptr; }));
}

TEST_F(PortTest, BothEndsKeepWhatTheyHaveInCommon) {
  Start();
  ports_ = {*worker_->OpenPort({.versions = {1, 4, 0b011}}),
            *worker_->OpenPort({.versions = {1, 3, 0b110}})};
  for (auto& port : ports_) ASSERT_EQ(port->Provision(1, kGeometry), absl::OkStatus());
  Connect();
  EXPECT_EQ(a_->common_versions(), (base::Versions{1, 3, 0b010}));
  EXPECT_EQ(b_->common_versions(), a_->common_versions());
}

// The test is the dialling end of a control link to `b_`.
class RawPeerTest : public PortTest {
 protected:
  void SetUp() override {
    Start();
    b_ = ports_[1]->Accept(0, "");
    socket_ = *FrameSocket::Dial(worker_->loop(), Handle().addresses[0]);
    socket_->Send(base::Encode(Hello{.credentials = Handle().credentials}));
    std::optional<std::string> heartbeat;
    ASSERT_TRUE(Await([&] {
      socket_->Pump();
      return heartbeat || (heartbeat = socket_->Take(1 << 10));
    }));
  }
  void Send(uint64_t number, const std::string& text) {
    socket_->Send(base::Encode(Frame(Letter{number, text})));
  }
  // The next message, or the error.
  std::string Next() {
    std::optional<std::string> message;
    Await([&] {
      socket_->Pump();
      return message || (message = b_->Receive()) || !b_->status().ok();
    });
    return message.value_or(b_->status().ToString());
  }

  std::unique_ptr<FrameSocket> socket_;
};

TEST_F(RawPeerTest, FramesAndHandshakeMessagesOfALaterReleaseAreSkipped) {
  socket_->Send("\xf0later");
  Send(0, "Zlater");
  Send(1, "Uknown");
  EXPECT_EQ(Next(), "known");
}

TEST_F(RawPeerTest, ALetterThatIsSentAgainArrivesOnce) {
  Send(0, "Ufirst");
  Send(0, "Ufirst");
  Send(1, "Usecond");
  EXPECT_EQ(Next(), "first");
  EXPECT_EQ(Next(), "second");
}

TEST_F(RawPeerTest, APeerThatPlannedOtherLanesIsRefused) {
  Send(0, Tagged(Tag::kOffer, base::Encode(Offer{.geometry = kGeometry})));
  Send(1, Tagged(Tag::kKeys, ports_[0]->contact().keys));
  Send(2, Tagged(Tag::kReady, base::Encode(Ready{.plan = 1})));
  EXPECT_THAT(Next(), HasSubstr("it chose other lanes"));
}

TEST_F(PortTest, AListenerRefusesACallerOfAnotherVersionByName) {
  Start();
  ports_[0] = *worker_->OpenPort({.versions = {7, 8}});
  ASSERT_EQ(ports_[0]->Provision(1, kGeometry), absl::OkStatus());
  ListenHandle misleading = Handle();
  misleading.preamble.newest = 7;
  Connect(misleading.Encode());
  ASSERT_TRUE(Await([&] { return !a_->status().ok(); }));
  EXPECT_TRUE(absl::IsUnimplemented(a_->status()));
  EXPECT_THAT(a_->status().message(), HasSubstr("versions 7 to 8 and version"));
}

TEST_F(PortTest, SkewEitherWayIsRefusedByName) {
  Start();
  for (const int version : {kWireVersions.oldest - 1, kWireVersions.newest + 1}) {
    ListenHandle other = Handle();
    other.preamble.oldest = other.preamble.newest = version;
    const absl::Status status = ports_[0]->Dial(0, {other.Encode()}, 0)->status();
    EXPECT_TRUE(absl::IsUnimplemented(status));
    EXPECT_THAT(status.message(), HasSubstr("version " + std::to_string(version)));
  }
}

TEST_F(PortTest, ListensWithinTheRangeOrSaysThatItIsFull) {
  Start({.ports = {23400, 23463}});
  EXPECT_THAT(Handle().addresses[0].port, testing::AllOf(testing::Ge(23400), testing::Le(23463)));
  Connect();
  std::vector<std::unique_ptr<Port>> more;
  absl::Status status;
  while (status.ok()) {
    auto port = worker_->OpenPort({});
    status = port.status();
    if (port.ok()) more.push_back(*std::move(port));
  }
  EXPECT_THAT(status.message(), HasSubstr("WEFT_PORTS"));
}

}  // namespace
}  // namespace weft::transport
