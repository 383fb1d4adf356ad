/* One rank. Prints a hash of each reduction's result, for every floating-point type and op.
 * It uses only what release 1's weft.h has. */
#define _GNU_SOURCE
#include <inttypes.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "weft.h"

/* For each rank. The largest is several chunks, with a ragged end. */
enum { kMostCount = 100003, kMostRanks = 5 };
static const size_t kCounts[] = {3, 1021, kMostCount};

typedef struct Format {
  const char* name;
  weft_dtype type;
  int bits;
  int exponent_bits;
} Format;

static const Format kFormats[] = {
    {"float16", WEFT_FLOAT16, 16, 5},        {"bfloat16", WEFT_BFLOAT16, 16, 8},
    {"float32", WEFT_FLOAT32, 32, 8},        {"float64", WEFT_FLOAT64, 64, 11},
    {"float8_e4m3", WEFT_FLOAT8_E4M3, 8, 4}, {"float8_e5m2", WEFT_FLOAT8_E5M2, 8, 5}};
static const char* const kOps[] = {"sum", "prod", "max", "min", "avg"};

static unsigned char input[sizeof(double) * kMostCount * kMostRanks];
static unsigned char output[sizeof(input)];

/* Most values are near 1, where the order of a sum shows in its rounding. One in eight is any bits
 * at all, for subnormals, overflow and NaN. */
static void Fill(const Format* format, size_t count, uint64_t state) {
  const int shift = format->bits - 1 - format->exponent_bits;
  const uint64_t mask = (UINT64_C(1) << format->exponent_bits) - 1;
  const size_t width = format->bits / 8;
  for (size_t i = 0; i < count; ++i) {
    state = state * UINT64_C(6364136223846793005) + 1;
    uint64_t value = state ^ (state >> 32);
    if (i % 8 != 7) value = (value & ~(mask << shift)) | (mask / 2 - 3 + (state >> 61)) << shift;
    memcpy(input + i * width, &value, width);
  }
}

/* All NaNs count as one, since their payloads are not promised. */
static uint64_t Hash(const Format* format, size_t count) {
  const uint64_t magnitude = (UINT64_C(1) << (format->bits - 1)) - 1;
  const uint64_t infinity = magnitude & ~(magnitude >> format->exponent_bits);
  const uint64_t largest = format->type == WEFT_FLOAT8_E4M3 ? magnitude - 1 : infinity;
  const size_t width = format->bits / 8;
  uint64_t hash = 0;
  for (size_t i = 0; i < count; ++i) {
    uint64_t value = 0;
    memcpy(&value, output + i * width, width);
    hash = (hash ^ ((value & magnitude) > largest ? magnitude : value)) * UINT64_C(0x100000001b3);
    hash ^= hash >> 32;
  }
  return hash;
}

static weft_status Reduce(weft_comm* comm, const Format* format, size_t count) {
  Fill(format, count * weft_comm_size(comm), weft_comm_rank(comm) + 1);
  for (int op = WEFT_SUM; op <= WEFT_AVG; ++op) {
    weft_status status = weft_allreduce(comm, input, output, count, format->type, (weft_op)op);
    if (status != WEFT_OK) return status;
    printf("allreduce %s %s %zu %" PRIx64 "\n", format->name, kOps[op], count, Hash(format, count));
    status = weft_reduce_scatter(comm, input, output, count, format->type, (weft_op)op);
    if (status != WEFT_OK) return status;
    printf("reduce_scatter %s %s %zu %" PRIx64 "\n", format->name, kOps[op], count,
           Hash(format, count));
  }
  return WEFT_OK;
}

/* Its padding is not zero and nothing is mapped after it, so a library that reads a field which
 * this header lacks is caught. */
static const weft_config* Config(void) {
  const size_t page = sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) != 0) _exit(2);
  memset(pages, 0x5a, page);
  weft_config* config = (weft_config*)(pages + page) - 1;
  config->version = WEFT_CONFIG_VERSION;
  config->rank = config->size = config->join_timeout_ms = -1;
  config->coordinator = config->job = config->name = NULL;
  return config;
}

int main(void) {
  weft_comm* comm = NULL;
  weft_status status = weft_comm_create(Config(), &comm);
  if (weft_comm_size(comm) > kMostRanks) return 2;
  for (size_t f = 0; f < sizeof(kFormats) / sizeof(*kFormats); ++f) {
    for (size_t c = 0; c < sizeof(kCounts) / sizeof(*kCounts) && status == WEFT_OK; ++c) {
      status = Reduce(comm, &kFormats[f], kCounts[c]);
    }
  }
  if (status != WEFT_OK) (void)fprintf(stderr, "%s\n", weft_last_error());
  weft_comm_destroy(comm);
  return status == WEFT_OK ? 0 : 1;
}
