// Device memory for tests without a GPU: addresses that fault when the CPU touches them.
#ifndef WEFT_TRANSPORT_TESTING_STRICT_FAKE_GPU_H_
#define WEFT_TRANSPORT_TESTING_STRICT_FAKE_GPU_H_

#include <cstddef>
#include <span>

namespace weft::strict {

// One memfd, mapped twice. Aborts if it cannot be made.
class FakeGpuBuffer {
 public:
  explicit FakeGpuBuffer(size_t bytes);
  FakeGpuBuffer(const FakeGpuBuffer&) = delete;
  FakeGpuBuffer& operator=(const FakeGpuBuffer&) = delete;
  ~FakeGpuBuffer();

  // What cudaMalloc would return.
  std::span<std::byte> device() const { return device_; }
  // The same bytes as a kernel would see them.
  std::span<std::byte> contents() const { return contents_; }
  // Stands for a dma-buf that starts where device() does.
  int fd() const { return fd_; }

 private:
  int fd_;
  std::span<std::byte> device_;
  std::span<std::byte> contents_;
};

// Where the contents at a device address are, or null for other memory. It asks the kernel, so it
// finds the buffers of any library in the process.
std::byte* FakeGpuContents(const void* address);
// The same for an offset in a buffer's descriptor.
std::byte* FakeGpuContents(int fd, size_t offset);

}  // namespace weft::strict

#endif  // WEFT_TRANSPORT_TESTING_STRICT_FAKE_GPU_H_
