#include "control/client/member.h"

#include "absl/strings/str_cat.h"
#include "control/client/config.h"
#include "transport/os/process.h"
#include "transport/os/status.h"

namespace weft::control {

Member::~Member() {
  if (communicator_ != nullptr) process_->Forget(communicator_.get());
}

absl::Status Member::Join(const weft_config* config) {
  const absl::StatusOr<collnet::Settings>& settings = collnet::ProcessSettings();
  WEFT_RETURN_IF_ERROR(settings.status());
  WEFT_ASSIGN_OR_RETURN(options_, ResolveConfig(config, *settings));
  WEFT_ASSIGN_OR_RETURN(process_, ProcessState::Get());
  WEFT_ASSIGN_OR_RETURN(transport::Host* const host, process_->GetHost(*settings));
  WEFT_ASSIGN_OR_RETURN(agent_, process_->GetAgent(*settings, options_));
  WEFT_ASSIGN_OR_RETURN(
      communicator_,
      collnet::Communicator::Listen(*host, collnet::ToCommunicatorOptions(*settings, size())));
  process_->Track(communicator_.get());
  on_abort_ = agent_->OnAbort([this](std::string_view reason) { communicator_->Abort(reason); });
  options_.contact = communicator_->contact();
  WEFT_ASSIGN_OR_RETURN(Membership membership, Meet());
  recorder_ = agent_->page().OpenGroup(
      {.id = membership.group_id, .name = options_.name, .rank = rank(), .size = size()});

  collnet::GroupOptions group{
      .rank = rank(),
      .members = std::move(membership.contacts),
      .require_reducers = settings->reducers == collnet::ReducerUse::kRequire,
      .observer = recorder_.get()};
  if (rank() == 0 && collnet::GainsFromReducers(size()) &&
      settings->reducers != collnet::ReducerUse::kOff) {
    leases_ = std::make_unique<LeaseClient>(
        LeaseOptions{options_.coordinator, options_.job, membership.group_id, size()});
    group.reducers = leases_->Lease();
  }
  WEFT_RETURN_IF_ERROR(communicator_->Connect(std::move(group)));
  agent_->Update(
      [lanes = communicator_->Lanes()](agent::Identity& identity) { identity.AddLanes(lanes); });
  if (!communicator_->WantsReducers()) leases_.reset();
  if (leases_ == nullptr) return absl::OkStatus();
  return leases_->Watch(
      [this](collnet::ReducerNews news) { communicator_->OfferReducers(std::move(news)); });
}

absl::StatusOr<Membership> Member::Meet() {
  const bool unnamed = options_.name.empty();
  const int index = process_->unnamed.load();
  if (unnamed) options_.name = absl::StrCat("#", index);
  if (size() == 1) {
    return Membership{.group_id = os::RandomWord() | 1, .contacts = {options_.contact}};
  }
  absl::StatusOr<Membership> membership = Rendezvous(options_);
  // Only a meeting uses up a number, so that a rank that tries again stays in step with the rest.
  if (unnamed && membership.ok()) process_->unnamed.store(index + 1);
  return membership;
}

}  // namespace weft::control
