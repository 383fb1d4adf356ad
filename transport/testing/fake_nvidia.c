/* Stands in for NVIDIA's driver, and for NCCL, where only versions and contexts matter. The
 * variables FAKE_CUDA, FAKE_SM and FAKE_NCCL give the versions, as in 13000, 90 and 22809. */
#include <stdlib.h>

#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-identifier-naming,concurrency-mt-unsafe) */

static __thread void* current;

static int Read(const char* name, int* value) {
  const char* text = getenv(name);
  *value = text != NULL ? (int)strtol(text, NULL, 10) : 0;
  return 0;
}

int cuCtxGetCurrent(void** context) {
  *context = current;
  return 0;
}

int cuCtxSetCurrent(void* context) {
  current = context;
  return 0;
}

int cuInit(unsigned flags) {
  int error = 0;
  Read("FAKE_CUDA_ERROR", &error);
  return error + (int)flags;
}

int cuDriverGetVersion(int* version) { return Read("FAKE_CUDA", version); }
int ncclGetVersion(int* version) { return Read("FAKE_NCCL", version); }

int cuDeviceGetCount(int* count) {
  *count = 1;
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  const int major = 75;
  Read("FAKE_SM", value);
  *value = attribute == major ? *value / 10 : *value % 10;
  return device;
}

/* NOLINTEND(readability-identifier-naming,concurrency-mt-unsafe) */
#pragma GCC visibility pop
