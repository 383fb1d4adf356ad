// The C entry points that move data. Each is one of three kinds of arguments in one of three forms.
#include <optional>
#include <span>
#include <vector>

#include "api/c/arguments.h"
#include "api/c/errors.h"
#include "api/c/handles.h"
#include "api/c/weft.h"
#include "base/status.h"

using weft::Kind;
using weft::api::AsInt;
using weft::api::Call;
using weft::api::Check;
using weft::api::Guard;
using weft::api::Member;
using weft::api::NullArgument;
using weft::collnet::Transfer;

namespace {

struct Paired {
  Call call;
  int tag = 0;
  std::optional<int*> sender;  // For a receive from any rank.
};

struct Uneven {
  weft::api::Parts in;
  weft::api::Parts out;
  int type = 0;
};

// These check the arguments, and give them to `then` as a Member takes them.

[[gnu::always_inline]] inline absl::Status Checked(const Member& member, const Call& call,
                                                   auto then) {
  WEFT_RETURN_IF_ERROR(CheckCall(call, member.rank(), member.size()));
  return then(call.signature(), call.in, call.out);
}

absl::Status Checked(const Member& member, const Paired& paired, auto then) {
  if (paired.sender == nullptr) return NullArgument("peer");
  WEFT_ASSIGN_OR_RETURN(Transfer transfer,
                        ToTransfer(paired.call, paired.tag, paired.sender.value_or(nullptr),
                                   member.rank(), member.size()));
  return then(std::span(&transfer, 1));
}

absl::Status Checked(const Member& member, const Uneven& uneven, auto then) {
  WEFT_ASSIGN_OR_RETURN(
      std::vector<Transfer> transfers,
      ToTransfers(uneven.in, uneven.out, uneven.type, member.rank(), member.size()));
  return then(std::span(transfers));
}

weft_status Run(const char* name, weft_comm* comm, const auto& call) {
  return Guard(name, [&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(Check(comm));
    return Checked(comm->member, call,
                   [&](const auto&... checked) { return comm->member.Run(checked...); });
  });
}

weft_status Enqueue(const char* name, weft_comm* comm, const auto& call, weft_stream stream) {
  return Guard(name, [&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(Check(comm));
    return Checked(comm->member, call, [&](const auto&... checked) {
      return comm->member.Enqueue(checked..., stream);
    });
  });
}

weft_status Start(const char* name, weft_comm* comm, const auto& call, weft_request** request) {
  return Guard(name, [&]() -> absl::Status {
    if (request == nullptr) return NullArgument("request");
    *request = nullptr;
    WEFT_RETURN_IF_ERROR(Check(comm));
    return Checked(comm->member, call, [&](const auto&... checked) {
      weft_request* const taken = comm->TakeRequest(checked...);
      absl::Status status = comm->member.Start(checked..., taken->operation);
      if (!status.ok()) comm->EndRequest(taken);
      *request = status.ok() ? taken : nullptr;
      return status;
    });
  });
}

}  // namespace

weft_status weft_allreduce(weft_comm* comm, const void* in, void* out, size_t count,
                           weft_dtype type, weft_op op) {
  return Run(__func__, comm, Call{Kind::kAllreduce, in, out, count, AsInt(type), AsInt(op)});
}

weft_status weft_iallreduce(weft_comm* comm, const void* in, void* out, size_t count,
                            weft_dtype type, weft_op op, weft_request** request) {
  return Start(__func__, comm, Call{Kind::kAllreduce, in, out, count, AsInt(type), AsInt(op)},
               request);
}

weft_status weft_allreduce_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                  weft_dtype type, weft_op op, weft_stream stream) {
  return Enqueue(__func__, comm, Call{Kind::kAllreduce, in, out, count, AsInt(type), AsInt(op)},
                 stream);
}

weft_status weft_allgather(weft_comm* comm, const void* in, void* out, size_t count,
                           weft_dtype type) {
  return Run(__func__, comm, Call{Kind::kAllgather, in, out, count, AsInt(type)});
}

weft_status weft_iallgather(weft_comm* comm, const void* in, void* out, size_t count,
                            weft_dtype type, weft_request** request) {
  return Start(__func__, comm, Call{Kind::kAllgather, in, out, count, AsInt(type)}, request);
}

weft_status weft_allgather_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                  weft_dtype type, weft_stream stream) {
  return Enqueue(__func__, comm, Call{Kind::kAllgather, in, out, count, AsInt(type)}, stream);
}

weft_status weft_reduce_scatter(weft_comm* comm, const void* in, void* out, size_t count,
                                weft_dtype type, weft_op op) {
  return Run(__func__, comm, Call{Kind::kReduceScatter, in, out, count, AsInt(type), AsInt(op)});
}

weft_status weft_ireduce_scatter(weft_comm* comm, const void* in, void* out, size_t count,
                                 weft_dtype type, weft_op op, weft_request** request) {
  return Start(__func__, comm, Call{Kind::kReduceScatter, in, out, count, AsInt(type), AsInt(op)},
               request);
}

weft_status weft_reduce_scatter_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                       weft_dtype type, weft_op op, weft_stream stream) {
  return Enqueue(__func__, comm, Call{Kind::kReduceScatter, in, out, count, AsInt(type), AsInt(op)},
                 stream);
}

weft_status weft_broadcast(weft_comm* comm, const void* in, void* out, size_t count,
                           weft_dtype type, int root) {
  return Run(__func__, comm, Call{Kind::kBroadcast, in, out, count, AsInt(type), WEFT_SUM, root});
}

weft_status weft_ibroadcast(weft_comm* comm, const void* in, void* out, size_t count,
                            weft_dtype type, int root, weft_request** request) {
  return Start(__func__, comm, Call{Kind::kBroadcast, in, out, count, AsInt(type), WEFT_SUM, root},
               request);
}

weft_status weft_broadcast_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                  weft_dtype type, int root, weft_stream stream) {
  return Enqueue(__func__, comm,
                 Call{Kind::kBroadcast, in, out, count, AsInt(type), WEFT_SUM, root}, stream);
}

weft_status weft_barrier(weft_comm* comm) { return Run(__func__, comm, Call{Kind::kBarrier}); }

weft_status weft_ibarrier(weft_comm* comm, weft_request** request) {
  return Start(__func__, comm, Call{Kind::kBarrier}, request);
}

weft_status weft_barrier_stream(weft_comm* comm, weft_stream stream) {
  return Enqueue(__func__, comm, Call{Kind::kBarrier}, stream);
}

weft_status weft_reduce(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype type,
                        weft_op op, int root) {
  return Run(__func__, comm, Call{Kind::kReduce, in, out, count, AsInt(type), AsInt(op), root});
}

weft_status weft_ireduce(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype type,
                         weft_op op, int root, weft_request** request) {
  return Start(__func__, comm, Call{Kind::kReduce, in, out, count, AsInt(type), AsInt(op), root},
               request);
}

weft_status weft_reduce_stream(weft_comm* comm, const void* in, void* out, size_t count,
                               weft_dtype type, weft_op op, int root, weft_stream stream) {
  return Enqueue(__func__, comm, Call{Kind::kReduce, in, out, count, AsInt(type), AsInt(op), root},
                 stream);
}

weft_status weft_gather(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype type,
                        int root) {
  return Run(__func__, comm, Call{Kind::kGather, in, out, count, AsInt(type), WEFT_SUM, root});
}

weft_status weft_igather(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype type,
                         int root, weft_request** request) {
  return Start(__func__, comm, Call{Kind::kGather, in, out, count, AsInt(type), WEFT_SUM, root},
               request);
}

weft_status weft_gather_stream(weft_comm* comm, const void* in, void* out, size_t count,
                               weft_dtype type, int root, weft_stream stream) {
  return Enqueue(__func__, comm, Call{Kind::kGather, in, out, count, AsInt(type), WEFT_SUM, root},
                 stream);
}

weft_status weft_scatter(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype type,
                         int root) {
  return Run(__func__, comm, Call{Kind::kScatter, in, out, count, AsInt(type), WEFT_SUM, root});
}

weft_status weft_iscatter(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype type,
                          int root, weft_request** request) {
  return Start(__func__, comm, Call{Kind::kScatter, in, out, count, AsInt(type), WEFT_SUM, root},
               request);
}

weft_status weft_scatter_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                weft_dtype type, int root, weft_stream stream) {
  return Enqueue(__func__, comm, Call{Kind::kScatter, in, out, count, AsInt(type), WEFT_SUM, root},
                 stream);
}

weft_status weft_alltoall(weft_comm* comm, const void* in, void* out, size_t count,
                          weft_dtype type) {
  return Run(__func__, comm, Call{Kind::kAlltoall, in, out, count, AsInt(type)});
}

weft_status weft_ialltoall(weft_comm* comm, const void* in, void* out, size_t count,
                           weft_dtype type, weft_request** request) {
  return Start(__func__, comm, Call{Kind::kAlltoall, in, out, count, AsInt(type)}, request);
}

weft_status weft_alltoall_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                 weft_dtype type, weft_stream stream) {
  return Enqueue(__func__, comm, Call{Kind::kAlltoall, in, out, count, AsInt(type)}, stream);
}

weft_status weft_alltoallv(weft_comm* comm, const void* in, const size_t* in_counts,
                           const size_t* in_offsets, void* out, const size_t* out_counts,
                           const size_t* out_offsets, weft_dtype type) {
  return Run(__func__, comm,
             Uneven{{in, in_counts, in_offsets}, {out, out_counts, out_offsets}, AsInt(type)});
}

weft_status weft_ialltoallv(weft_comm* comm, const void* in, const size_t* in_counts,
                            const size_t* in_offsets, void* out, const size_t* out_counts,
                            const size_t* out_offsets, weft_dtype type, weft_request** request) {
  return Start(__func__, comm,
               Uneven{{in, in_counts, in_offsets}, {out, out_counts, out_offsets}, AsInt(type)},
               request);
}

weft_status weft_alltoallv_stream(weft_comm* comm, const void* in, const size_t* in_counts,
                                  const size_t* in_offsets, void* out, const size_t* out_counts,
                                  const size_t* out_offsets, weft_dtype type, weft_stream stream) {
  return Enqueue(__func__, comm,
                 Uneven{{in, in_counts, in_offsets}, {out, out_counts, out_offsets}, AsInt(type)},
                 stream);
}

weft_status weft_send(weft_comm* comm, const void* in, size_t count, weft_dtype type, int peer,
                      int tag) {
  return Run(__func__, comm,
             Paired{{Kind::kSend, in, nullptr, count, AsInt(type), WEFT_SUM, peer}, tag});
}

weft_status weft_isend(weft_comm* comm, const void* in, size_t count, weft_dtype type, int peer,
                       int tag, weft_request** request) {
  return Start(__func__, comm,
               Paired{{Kind::kSend, in, nullptr, count, AsInt(type), WEFT_SUM, peer}, tag},
               request);
}

weft_status weft_send_stream(weft_comm* comm, const void* in, size_t count, weft_dtype type,
                             int peer, int tag, weft_stream stream) {
  return Enqueue(__func__, comm,
                 Paired{{Kind::kSend, in, nullptr, count, AsInt(type), WEFT_SUM, peer}, tag},
                 stream);
}

weft_status weft_recv(weft_comm* comm, void* out, size_t count, weft_dtype type, int peer,
                      int tag) {
  return Run(__func__, comm,
             Paired{{Kind::kReceive, nullptr, out, count, AsInt(type), WEFT_SUM, peer}, tag});
}

weft_status weft_irecv(weft_comm* comm, void* out, size_t count, weft_dtype type, int peer, int tag,
                       weft_request** request) {
  return Start(__func__, comm,
               Paired{{Kind::kReceive, nullptr, out, count, AsInt(type), WEFT_SUM, peer}, tag},
               request);
}

weft_status weft_recv_stream(weft_comm* comm, void* out, size_t count, weft_dtype type, int peer,
                             int tag, weft_stream stream) {
  return Enqueue(__func__, comm,
                 Paired{{Kind::kReceive, nullptr, out, count, AsInt(type), WEFT_SUM, peer}, tag},
                 stream);
}

weft_status weft_recv_any(weft_comm* comm, void* out, size_t count, weft_dtype type, int* peer,
                          int tag) {
  return Run(__func__, comm, Paired{{Kind::kReceive, nullptr, out, count, AsInt(type)}, tag, peer});
}

weft_status weft_irecv_any(weft_comm* comm, void* out, size_t count, weft_dtype type, int* peer,
                           int tag, weft_request** request) {
  return Start(__func__, comm,
               Paired{{Kind::kReceive, nullptr, out, count, AsInt(type)}, tag, peer}, request);
}
