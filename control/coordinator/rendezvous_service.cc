#include "control/coordinator/rendezvous_service.h"

#include "control/admin/limits.h"
#include "control/proto/rendezvous.grpc.pb.h"
#include "control/rpc/channel.h"

namespace weft::control {
namespace {

// Refers to the roster's bytes without copying them.
grpc::ByteBuffer Share(const Meetings::Roster& roster) {
  const grpc::Slice slice(
      const_cast<char*>(roster->data()), roster->size(),
      [](void* owner) { delete static_cast<Meetings::Roster*>(owner); },
      new Meetings::Roster(roster));
  return {&slice, 1};
}

class JoinCall final : public grpc::ServerUnaryReactor {
 public:
  JoinCall(Meetings& meetings, rpc::Gate& gate, const grpc::CallbackServerContext& context,
           grpc::ByteBuffer bytes, grpc::ByteBuffer* response)
      : meetings_(meetings) {
    v1::JoinRequest request;
    if (!grpc::SerializationTraits<v1::JoinRequest>::Deserialize(&bytes, &request).ok()) {
      Finish({grpc::INVALID_ARGUMENT, "the request is not a weft.v1.JoinRequest"});
      return;
    }
    // Sidecars of any job may meet for a probe, under a name that only they were told.
    const bool probe = request.job() == kProbeJob;
    const auto admitted = gate.Admit(context, rpc::Right::kMember, probe ? "" : request.job());
    if (!admitted.ok()) {
      Finish(rpc::ToGrpc(admitted.status()));
      return;
    }
    key_ = {probe ? request.job() : admitted->Qualify(request.job()), request.attempt(),
            request.communicator()};
    rank_ = request.rank();
    const Nanos now = base::Now();
    meetings.Join({.key = key_,
                   .rank = rank_,
                   .size = request.size(),
                   .contact = {request.contact().handle(), request.contact().keys()},
                   .wire_versions = base::Versions::Between(request.oldest_wire_version(),
                                                            request.wire_version()),
                   .nonce = request.nonce(),
                   .deadline = now + request.timeout_ms() * kMillisecond,
                   .call = this,
                   .reply =
                       [this, response](const absl::StatusOr<Meetings::Roster>& roster) {
                         if (roster.ok()) *response = Share(*roster);
                         Finish(rpc::ToGrpc(roster.status()));
                       }},
                  now);
  }

  void OnCancel() override { meetings_.Leave(key_, rank_, this); }
  void OnDone() override { delete this; }

 private:
  Meetings& meetings_;
  MeetingKey key_;
  int rank_ = 0;
};

class RendezvousService final
    : public v1::Rendezvous::WithRawCallbackMethod_Join<v1::Rendezvous::Service> {
 public:
  RendezvousService(Meetings& meetings, rpc::Gate& gate) : meetings_(meetings), gate_(gate) {}

  grpc::ServerUnaryReactor* Join(grpc::CallbackServerContext* context,
                                 const grpc::ByteBuffer* request,
                                 grpc::ByteBuffer* response) override {
    return new JoinCall(meetings_, gate_, *context, *request, response);
  }

 private:
  Meetings& meetings_;
  rpc::Gate& gate_;
};

}  // namespace

std::string EncodeRoster(uint64_t group_id, std::vector<transport::Contact> contacts) {
  v1::JoinResponse response;
  response.set_group_id(group_id);
  for (transport::Contact& contact : contacts) {
    v1::Contact* added = response.add_contacts();
    added->set_handle(std::move(contact.handle));
    added->set_keys(std::move(contact.keys));
  }
  return response.SerializeAsString();
}

std::shared_ptr<grpc::Service> NewRendezvousService(Meetings& meetings, rpc::Gate& gate) {
  return std::make_shared<RendezvousService>(meetings, gate);
}

}  // namespace weft::control
