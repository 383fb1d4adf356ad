// The strict provider's domain, address vector and memory regions. Each object starts with the
// libfabric object that the application holds, and deletes itself in fi_close.
#ifndef WEFT_TRANSPORT_TESTING_STRICT_DOMAIN_H_
#define WEFT_TRANSPORT_TESTING_STRICT_DOMAIN_H_

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <random>
#include <set>
#include <span>
#include <vector>

#include "transport/testing/strict/profile.h"
#include "transport/testing/strict/wire.h"

namespace weft::strict {

class Endpoint;
struct Domain;

template <typename Object>
Object& As(void* fid) {
  return *static_cast<Object*>(fid);
}

struct Fabric : fid_fabric {
  const Profile* profile = nullptr;
  fi_info* tcp_info = nullptr;
  fid_fabric* tcp = nullptr;
  std::atomic<int> domains = 0;
};

struct AddressVector : fid_av {
  Domain* domain = nullptr;
  std::vector<Name> names;
  int endpoints = 0;
};

struct Region : fid_mr {
  // Where the provider reaches the bytes at this address of the application's; null if any is
  // outside.
  std::byte* Reach(uintptr_t address, size_t bytes) const;

  Domain* domain = nullptr;
  uintptr_t begin = 0;
  std::span<std::byte> contents;
  uint64_t access = 0;
  uint64_t remote_key = 0;  // `key` has it only once the region is enabled.
  bool device = false;
  Endpoint* bound = nullptr;
};

struct Domain : fid_domain {
  // Held during each call, as the application must hold a lock under FI_THREAD_DOMAIN.
  class Call {
   public:
    explicit Call(Domain& domain);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() { domain_.busy = false; }

   private:
    Domain& domain_;
  };

  bool Has(int mr_mode) const { return (profile->mr_mode & mr_mode) != 0; }
  // A thread with no context would get one on GPU 0. Only in a process that has loaded CUDA.
  void CallCuda() const;
  bool OneIn(uint64_t count) { return random() % count == 0; }
  // A number of polls below `limit`.
  int Delay(int limit) { return static_cast<int>(random() % limit); }

  Fabric* fabric = nullptr;
  const Profile* profile = nullptr;
  fid_domain* tcp = nullptr;
  uint64_t caps = 0;
  int (*get_cuda_context)(void**) = nullptr;
  std::mt19937_64 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): seeded when the domain opens.
  std::map<uint64_t, Region*> regions;  // By key.
  std::set<const void*> descriptors;
  std::set<uint64_t> closed_keys;
  std::set<Endpoint*> endpoints;
  int queues_and_vectors = 0;
  pid_t owner = getpid();
  std::atomic<bool> busy = false;
};

int OpenDomain(fid_fabric* fabric, fi_info* info, fid_domain** out, void* context);

// The value of an integer setting, such as FI_STRICT_SEED.
uint64_t Setting(const char* name, uint64_t otherwise);

}  // namespace weft::strict

#endif  // WEFT_TRANSPORT_TESTING_STRICT_DOMAIN_H_
