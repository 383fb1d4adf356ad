/* As much of weft.h as weft-bench needs for a float32 allreduce, on top of MPI. Put in the place of
 * libweft.so, it lets one program, with one timing loop and one check, measure every library.
 * MPI's default error handler ends the job, so its calls are not checked. */
#include <limits.h>
#include <mpi.h>
#include <stdlib.h>

#include "weft.h"

static int world_rank;
static int world_size;

const char* weft_version(void) { return "over MPI"; }

const char* weft_last_error(void) {
  return "only a float32 or float64 allreduce, by sum or max, of malloc buffers runs over MPI";
}

weft_status weft_comm_create(const weft_config* config, weft_comm** comm) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world_size);
  *comm = (weft_comm*)&world_rank; /* Never read, but not null. */
  return WEFT_OK;
}

int weft_comm_rank(const weft_comm* comm) { return world_rank; }
int weft_comm_size(const weft_comm* comm) { return world_size; }
weft_compress weft_comm_compress(const weft_comm* comm) { return WEFT_COMPRESS_OFF; }

weft_status weft_comm_destroy(weft_comm* comm) {
  MPI_Finalize();
  return WEFT_OK;
}

weft_status weft_allreduce(weft_comm* comm, const void* in, void* out, size_t count,
                           weft_dtype type, weft_op op) {
  if (count > INT_MAX || (type != WEFT_FLOAT32 && type != WEFT_FLOAT64) ||
      (op != WEFT_SUM && op != WEFT_MAX)) {
    return WEFT_ERROR_UNSUPPORTED;
  }
  MPI_Allreduce(in == out ? MPI_IN_PLACE : in, out, (int)count,
                type == WEFT_FLOAT32 ? MPI_FLOAT : MPI_DOUBLE, op == WEFT_SUM ? MPI_SUM : MPI_MAX,
                MPI_COMM_WORLD);
  return WEFT_OK;
}

weft_status weft_barrier(weft_comm* comm) {
  MPI_Barrier(MPI_COMM_WORLD);
  return WEFT_OK;
}

weft_status weft_step(weft_comm* comm) { return WEFT_OK; }

weft_status weft_alloc(weft_comm* comm, size_t bytes, weft_memory kind, void** ptr) {
  return WEFT_ERROR_UNSUPPORTED;
}

weft_status weft_free(weft_comm* comm, void* ptr) { return WEFT_ERROR_UNSUPPORTED; }

weft_status weft_allgather(weft_comm* comm, const void* in, void* out, size_t count,
                           weft_dtype type) {
  return WEFT_ERROR_UNSUPPORTED;
}

weft_status weft_reduce_scatter(weft_comm* comm, const void* in, void* out, size_t count,
                                weft_dtype type, weft_op op) {
  return WEFT_ERROR_UNSUPPORTED;
}

weft_status weft_broadcast(weft_comm* comm, const void* in, void* out, size_t count,
                           weft_dtype type, int root) {
  return WEFT_ERROR_UNSUPPORTED;
}
