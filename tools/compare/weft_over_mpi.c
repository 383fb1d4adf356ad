/* As much of weft.h as weft-bench needs for float32, on top of MPI. Put in the place of libweft.so,
 * it lets one program, with one timing loop and one check, measure every library. Each call is
 * MPI's own for the job. Its default error handler ends the job, so its calls are not checked. */
#include <limits.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "weft.h"

struct weft_request {
  MPI_Request mpi;
};

static int world_rank;
static int world_size;
/* weft-bench has one of each outstanding at most. */
static weft_request sending;
static weft_request receiving;

static bool Fits(size_t count, weft_dtype type) {
  return count <= INT_MAX && (type == WEFT_FLOAT32 || type == WEFT_FLOAT64);
}

static bool Reduces(weft_op op) { return op == WEFT_SUM || op == WEFT_MAX; }
static MPI_Datatype Type(weft_dtype type) { return type == WEFT_FLOAT32 ? MPI_FLOAT : MPI_DOUBLE; }
static MPI_Op Op(weft_op op) { return op == WEFT_SUM ? MPI_SUM : MPI_MAX; }
static size_t Bytes(size_t count, weft_dtype type) {
  return count * (type == WEFT_FLOAT32 ? sizeof(float) : sizeof(double));
}

static bool IsOwnPart(const void* part, const void* whole, size_t count, weft_dtype type) {
  return part == (const char*)whole + world_rank * Bytes(count, type);
}

const char* weft_version(void) { return "over MPI"; }

const char* weft_last_error(void) {
  return "only float32 and float64, by sum or max, in malloc buffers run over MPI, and "
         "reduce_scatter only out of place";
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

weft_status weft_comm_abort(weft_comm* comm) {
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  return WEFT_OK;
}

weft_status weft_step(weft_comm* comm) { return WEFT_OK; }

weft_status weft_alloc(weft_comm* comm, size_t bytes, weft_memory kind, void** ptr) {
  return WEFT_ERROR_UNSUPPORTED;
}

weft_status weft_free(weft_comm* comm, void* ptr) { return WEFT_ERROR_UNSUPPORTED; }

weft_status weft_allreduce(weft_comm* comm, const void* in, void* out, size_t count,
                           weft_dtype type, weft_op op) {
  if (!Fits(count, type) || !Reduces(op)) return WEFT_ERROR_UNSUPPORTED;
  MPI_Allreduce(in == out ? MPI_IN_PLACE : in, out, (int)count, Type(type), Op(op), MPI_COMM_WORLD);
  return WEFT_OK;
}

weft_status weft_allgather(weft_comm* comm, const void* in, void* out, size_t count,
                           weft_dtype type) {
  if (!Fits(count, type)) return WEFT_ERROR_UNSUPPORTED;
  MPI_Allgather(IsOwnPart(in, out, count, type) ? MPI_IN_PLACE : in, (int)count, Type(type), out,
                (int)count, Type(type), MPI_COMM_WORLD);
  return WEFT_OK;
}

/* In place, MPI would put the result at the start of the buffer, and not in this rank's part. */
weft_status weft_reduce_scatter(weft_comm* comm, const void* in, void* out, size_t count,
                                weft_dtype type, weft_op op) {
  if (!Fits(count, type) || !Reduces(op) || IsOwnPart(out, in, count, type)) {
    return WEFT_ERROR_UNSUPPORTED;
  }
  MPI_Reduce_scatter_block(in, out, (int)count, Type(type), Op(op), MPI_COMM_WORLD);
  return WEFT_OK;
}

/* MPI has one buffer. Out of place, the root's copy is an extra that it should not be timed with,
 * so compare in place. */
weft_status weft_broadcast(weft_comm* comm, const void* in, void* out, size_t count,
                           weft_dtype type, int root) {
  if (!Fits(count, type)) return WEFT_ERROR_UNSUPPORTED;
  if (world_rank == root && in != out) memcpy(out, in, Bytes(count, type));
  MPI_Bcast(out, (int)count, Type(type), root, MPI_COMM_WORLD);
  return WEFT_OK;
}

weft_status weft_barrier(weft_comm* comm) {
  MPI_Barrier(MPI_COMM_WORLD);
  return WEFT_OK;
}

weft_status weft_reduce(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype type,
                        weft_op op, int root) {
  if (!Fits(count, type) || !Reduces(op)) return WEFT_ERROR_UNSUPPORTED;
  const bool is_root = world_rank == root;
  MPI_Reduce(is_root && in == out ? MPI_IN_PLACE : in, is_root ? out : NULL, (int)count, Type(type),
             Op(op), root, MPI_COMM_WORLD);
  return WEFT_OK;
}

weft_status weft_gather(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype type,
                        int root) {
  if (!Fits(count, type)) return WEFT_ERROR_UNSUPPORTED;
  const bool in_place = world_rank == root && IsOwnPart(in, out, count, type);
  MPI_Gather(in_place ? MPI_IN_PLACE : in, (int)count, Type(type), out, (int)count, Type(type),
             root, MPI_COMM_WORLD);
  return WEFT_OK;
}

weft_status weft_scatter(weft_comm* comm, const void* in, void* out, size_t count, weft_dtype type,
                         int root) {
  if (!Fits(count, type)) return WEFT_ERROR_UNSUPPORTED;
  const bool in_place = world_rank == root && IsOwnPart(out, in, count, type);
  MPI_Scatter(in, (int)count, Type(type), in_place ? MPI_IN_PLACE : out, (int)count, Type(type),
              root, MPI_COMM_WORLD);
  return WEFT_OK;
}

weft_status weft_alltoall(weft_comm* comm, const void* in, void* out, size_t count,
                          weft_dtype type) {
  if (!Fits(count, type)) return WEFT_ERROR_UNSUPPORTED;
  MPI_Alltoall(in, (int)count, Type(type), out, (int)count, Type(type), MPI_COMM_WORLD);
  return WEFT_OK;
}

/* Lays the parts end to end. Returns false if they do not fit. */
static bool LayOut(const size_t* parts, weft_dtype type, int* counts, int* offsets) {
  size_t end = 0;
  for (int rank = 0; rank < world_size; ++rank) {
    offsets[rank] = (int)end;
    counts[rank] = (int)parts[rank];
    end += parts[rank];
  }
  return Fits(end, type);
}

weft_status weft_alltoallv(weft_comm* comm, const void* in, const size_t* in_counts,
                           const size_t* in_offsets, void* out, const size_t* out_counts,
                           const size_t* out_offsets, weft_dtype type) {
  int sent[world_size], sent_at[world_size], received[world_size], received_at[world_size];
  if (in_offsets || out_offsets || !LayOut(in_counts, type, sent, sent_at) ||
      !LayOut(out_counts, type, received, received_at)) {
    return WEFT_ERROR_UNSUPPORTED;
  }
  MPI_Alltoallv(in, sent, sent_at, Type(type), out, received, received_at, Type(type),
                MPI_COMM_WORLD);
  return WEFT_OK;
}

weft_status weft_isend(weft_comm* comm, const void* in, size_t count, weft_dtype type, int peer,
                       int tag, weft_request** request) {
  if (!Fits(count, type)) return WEFT_ERROR_UNSUPPORTED;
  MPI_Isend(in, (int)count, Type(type), peer, tag, MPI_COMM_WORLD, &sending.mpi);
  *request = &sending;
  return WEFT_OK;
}

weft_status weft_irecv(weft_comm* comm, void* out, size_t count, weft_dtype type, int peer, int tag,
                       weft_request** request) {
  if (!Fits(count, type)) return WEFT_ERROR_UNSUPPORTED;
  MPI_Irecv(out, (int)count, Type(type), peer, tag, MPI_COMM_WORLD, &receiving.mpi);
  *request = &receiving;
  return WEFT_OK;
}

weft_status weft_wait(weft_request* request) {
  MPI_Wait(&request->mpi, MPI_STATUS_IGNORE);
  return WEFT_OK;
}
