#ifndef WEFT_TRANSPORT_TESTING_STRICT_EVENT_QUEUE_H_
#define WEFT_TRANSPORT_TESTING_STRICT_EVENT_QUEUE_H_

#include <rdma/fabric.h>
#include <rdma/fi_eq.h>

#include <cstdint>

namespace weft::strict {

// Holds FI_STRICT_EVENT_ERRORS errors, and never any event.
struct EventQueue : fid_eq {
  static int Open(fid_fabric* fabric, fi_eq_attr* attributes, fid_eq** out, void* context);

  uint64_t errors = 0;
  int endpoints = 0;
};

}  // namespace weft::strict

#endif  // WEFT_TRANSPORT_TESTING_STRICT_EVENT_QUEUE_H_
