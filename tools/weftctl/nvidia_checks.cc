#include "tools/weftctl/nvidia_checks.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace weft::weftctl {
namespace {

// Only importing it shows which library wins. PyTorch itself would name the one it was built with.
constexpr char kAskPyTorch[] = R"(python3 -c '
import sys
sys.path = [folder for folder in sys.path if folder]
import ctypes, signal
signal.alarm(120)
import torch
paths = [line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if "/libnccl.so" in line]
if paths:
    code = ctypes.c_int()
    ctypes.CDLL(paths[0]).ncclGetVersion(ctypes.byref(code))
    print("\nnccl", code.value, paths[0])
else:
    print("\nnccl %d%02d%02d" % torch.cuda.nccl.version()[:3], torch.__file__)
' 2>/dev/null </dev/null)";

// As in third_party/cuda.bzl and third_party/env/build.yml.
constexpr int kLeastCapability = 75;
constexpr int kLeastDriver = 13000;

Finding Judge(int code, std::string_view origin) {
  const std::string name =
      absl::StrFormat("NCCL %d.%d.%d%s", code / 10000, code / 100 % 100, code % 100, origin);
  if (code < 22600) {
    return Wrong(name,
                 " has no interface that the plugin offers; use NCCL 2.26 or later, which "
                 "PyTorch has from 2.7");
  }
  if (code >= 22800) return absl::StrCat(name, " will use ", code < 23000 ? "v11" : "v12");
  if (code >= 22700 && code < 22705) {
    return name +
           " will use v10, and cannot load a plugin by its path; set NCCL_NET_PLUGIN and "
           "NCCL_PROFILER_PLUGIN to libnccl-net-weft.so, and add its folder to LD_LIBRARY_PATH";
  }
  return name + " will use v10; for verdicts, also set NCCL_PROFILER_PLUGIN to the plugin's path";
}

}  // namespace

Finding CheckNccl(const std::string& path) {
  WEFT_ASSIGN_OR_RETURN(void* const function, Load(path, "ncclGetVersion", "--nccl"));
  int code = 0;
  reinterpret_cast<int (*)(int*)>(function)(&code);
  return Judge(code, "");
}

std::optional<Finding> CheckPyTorchsNccl() {
  // NOLINTNEXTLINE(cert-env33-c,bugprone-command-processor): the command is a constant.
  const std::unique_ptr<FILE, int (*)(FILE*)> python(popen(kAskPyTorch, "re"), pclose);
  std::array<char, 4096> line{};
  while (python != nullptr && std::fgets(line.data(), line.size(), python.get()) != nullptr) {
    const std::vector<std::string_view> words =
        absl::StrSplit(absl::StripAsciiWhitespace(line.data()), absl::MaxSplits(' ', 2));
    if (int code = 0; words.size() == 3 && words[0] == "nccl" && absl::SimpleAtoi(words[1], &code))
      return Judge(code, absl::StrCat(", which PyTorch takes from ", words[2], ","));
  }
  return std::nullopt;
}

std::optional<Finding> CheckGpus() {
  constexpr int kStubDriver = 34;
  constexpr int kNoDevice = 100;
  constexpr int kMajorAttribute = 75;
  constexpr int kMinorAttribute = 76;
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  const auto call = [&](const char* name, auto... arguments) {
    void* const function = driver != nullptr ? dlsym(driver, name) : nullptr;
    return function != nullptr
               ? reinterpret_cast<int (*)(decltype(arguments)...)>(function)(arguments...)
               : kStubDriver;
  };
  const int error = call("cuInit", 0U);
  if (error == kStubDriver || error == kNoDevice) return std::nullopt;
  int version = 0;
  int count = 0;
  if (error != 0) {
    return Wrong("NVIDIA's driver fails to start, with CUDA error ", error,
                 "; check that libcuda.so.1 matches the kernel's module");
  }
  call("cuDriverGetVersion", &version);
  call("cuDeviceGetCount", &count);
  if (count == 0) return std::nullopt;
  int oldest = INT_MAX;
  for (int device = 0; device < count; ++device) {
    int major = 0;
    int minor = 0;
    call("cuDeviceGetAttribute", &major, kMajorAttribute, device);
    call("cuDeviceGetAttribute", &minor, kMinorAttribute, device);
    oldest = std::min(oldest, 10 * major + minor);
  }
  std::string text = absl::StrFormat("%d of sm_%d or later, with a driver for CUDA %d.%d", count,
                                     oldest, version / 1000, version / 10 % 100);
  if (oldest >= kLeastCapability && version >= kLeastDriver) return text;
  return Wrong(
      text, ": libweft's GPU calls need ",
      oldest < kLeastCapability ? "a GPU of sm_75 or later" : "driver 580 or later, for CUDA 13",
      ". The NCCL plugin does not");
}

}  // namespace weft::weftctl
