#include "transport/testing/strict/fake_gpu.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace weft::strict {
namespace {

constexpr const char* kName = "weft-fake-gpu";

struct View {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  ino_t inode = 0;
  bool readable = false;
};

std::vector<View> ListViews() {
  std::vector<View> views;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(kName) == std::string::npos) continue;
    View& view = views.emplace_back();
    char dash = 0;
    std::string access;
    std::string skipped;
    std::istringstream(line) >> std::hex >> view.begin >> dash >> view.end >> access >> skipped >>
        skipped >> std::dec >> view.inode;
    view.readable = access.starts_with('r');
  }
  return views;
}

std::byte* Contents(const std::vector<View>& views, ino_t inode, size_t offset) {
  for (const View& view : views) {
    if (view.inode != inode || !view.readable || offset >= view.end - view.begin) continue;
    return reinterpret_cast<std::byte*>(
        view.begin + offset);  // NOLINT(performance-no-int-to-ptr): the kernel gives text.
  }
  return nullptr;
}

std::span<std::byte> Map(int fd, size_t bytes, int protection) {
  void* data = mmap(nullptr, bytes, protection, MAP_SHARED, fd, 0);
  if (data == MAP_FAILED || ftruncate(fd, static_cast<off_t>(bytes)) != 0) {
    std::perror("making fake GPU memory");
    std::abort();
  }
  return {static_cast<std::byte*>(data), bytes};
}

}  // namespace

FakeGpuBuffer::FakeGpuBuffer(size_t bytes)
    : fd_(memfd_create(kName, MFD_CLOEXEC)),
      device_(Map(fd_, bytes, PROT_NONE)),
      contents_(Map(fd_, bytes, PROT_READ | PROT_WRITE)) {}

FakeGpuBuffer::~FakeGpuBuffer() {
  munmap(device_.data(), device_.size());
  munmap(contents_.data(), contents_.size());
  close(fd_);
}

std::byte* FakeGpuContents(const void* address) {
  const auto wanted = reinterpret_cast<uintptr_t>(address);
  const std::vector<View> views = ListViews();
  for (const View& view : views) {
    if (!view.readable && wanted >= view.begin && wanted < view.end) {
      return Contents(views, view.inode, wanted - view.begin);
    }
  }
  return nullptr;
}

std::byte* FakeGpuContents(int fd, size_t offset) {
  struct stat file{};
  return fstat(fd, &file) == 0 ? Contents(ListViews(), file.st_ino, offset) : nullptr;
}

}  // namespace weft::strict
