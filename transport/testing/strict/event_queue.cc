#include "transport/testing/strict/event_queue.h"

#include <rdma/fi_errno.h>

#include "transport/testing/strict/domain.h"
#include "transport/testing/strict/report.h"

namespace weft::strict {

int EventQueue::Open(fid_fabric* /*fabric*/, fi_eq_attr* /*attributes*/, fid_eq** out,
                     void* context) {
  auto* calls = Calls<fi_ops>([](fi_ops& table) {
    table.close = [](fid_t object) {
      Require(As<EventQueue>(object).endpoints == 0,
              "an event queue was closed before its endpoint");
      delete &As<EventQueue>(object);
      return 0;
    };
  });
  auto* queue_calls = Calls<fi_ops_eq>([](fi_ops_eq& table) {
    table.readerr = [](fid_eq* object, fi_eq_err_entry* entry, uint64_t) -> ssize_t {
      uint64_t& errors = As<EventQueue>(object).errors;
      if (errors == 0) return -FI_EAGAIN;
      --errors;
      *entry = {.err = FI_EIO};
      return sizeof(*entry);
    };
  });
  *out = new EventQueue{{{FI_CLASS_EQ, context, calls}, queue_calls},
                        Setting("FI_STRICT_EVENT_ERRORS", 0)};
  return 0;
}

}  // namespace weft::strict
