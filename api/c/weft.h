/* Weft: exact, fast collectives between processes. C99.
 *
 * A communicator joins one process, a rank, to the others of its job. Every rank calls the same
 * collectives in the same order. Any thread may make any call, and the calls that ranks must agree
 * on are ordered as they reach the communicator; only weft_comm_destroy must not overlap another
 * call. A communicator cannot be used in a forked child.
 *
 * A call refused for its arguments leaves the communicator as it was. Any other error sticks: it
 * reaches every rank, ends every request, and is returned by every later collective.
 */
#ifndef WEFT_H_
#define WEFT_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_API __attribute__((visibility("default")))

typedef enum weft_status {
  WEFT_OK = 0,
  WEFT_ERROR_INVALID_ARGUMENT = 1, /* An argument or a setting is wrong. */
  WEFT_ERROR_MISMATCH = 2,         /* Ranks disagree on a collective or on the job. */
  WEFT_ERROR_PEER = 3,             /* A rank or a reducer died, left or cannot be reached. */
  WEFT_ERROR_TIMEOUT = 4,          /* A rank did not join, or stayed silent. */
  WEFT_ERROR_ABORTED = 5,          /* A rank or an operator aborted the communicator. */
  WEFT_ERROR_RESOURCES = 6,        /* Out of memory or descriptors. */
  WEFT_ERROR_UNSUPPORTED = 7,      /* A version or a kind of memory that this library lacks. */
  WEFT_ERROR_SYSTEM = 8            /* The operating system or the fabric failed. */
} weft_status;

typedef enum weft_dtype {
  WEFT_INT8 = 0,
  WEFT_UINT8 = 1,
  WEFT_INT32 = 2,
  WEFT_UINT32 = 3,
  WEFT_INT64 = 4,
  WEFT_UINT64 = 5,
  WEFT_FLOAT16 = 6,
  WEFT_FLOAT32 = 7,
  WEFT_FLOAT64 = 8,
  WEFT_BFLOAT16 = 9,
  WEFT_FLOAT8_E4M3 = 10,
  WEFT_FLOAT8_E5M2 = 11
} weft_dtype;

/* Every reduction is a pairwise tree over rank numbers: five ranks give ((0+1)+(2+3))+4. Floats
 * narrower than 32 bits are widened first and rounded once, to nearest even. Integers wrap.
 * WEFT_AVG divides the finished sum before that rounding; for integers it truncates. */
typedef enum weft_op {
  WEFT_SUM = 0,
  WEFT_PROD = 1,
  WEFT_MAX = 2,
  WEFT_MIN = 3,
  WEFT_AVG = 4
} weft_op;

typedef enum weft_memory { WEFT_HOST = 0, WEFT_CUDA = 1 } weft_memory;

/* Between hosts, lossless sends fewer bytes and changes no bit. int8 rounds large sums and averages
 * of floats to 8 bits, so all ranks must ask for it. */
typedef enum weft_compress {
  WEFT_COMPRESS_OFF = 0,
  WEFT_COMPRESS_LOSSLESS = 1,
  WEFT_COMPRESS_INT8 = 2
} weft_compress;

typedef struct weft_comm weft_comm;
typedef struct weft_request weft_request;
typedef struct CUstream_st* weft_stream; /* A cudaStream_t. */

/* Puts every rank's `bytes` at `mine` into `all`, in rank order, and returns 0; or else the join
 * fails. Those bytes let their holder into the communicator, so keep them within the job. */
typedef int (*weft_exchange)(void* context, const void* mine, void* all, size_t bytes);

#define WEFT_CONFIG_VERSION 3

/* Start from WEFT_CONFIG_INIT. A field left as it is there comes from the environment. */
typedef struct weft_config {
  uint32_t version;        /* WEFT_CONFIG_VERSION, as the program was compiled. */
  int rank;                /* In this communicator. Default: RANK. */
  int size;                /* Default: WORLD_SIZE. */
  const char* coordinator; /* HOST:PORT. Default: WEFT_COORDINATOR. */
  const char* job;         /* Default: WEFT_JOB. */
  /* Tells a job's communicators apart; ranks that give the same name meet. By default a process's
   * first unnamed communicator meets the other ranks' first, and so on. */
  const char* name;
  int join_timeout_ms; /* How long to wait for the other ranks. Default: WEFT_JOIN_TIMEOUT. */
  int compress;        /* A weft_compress. Default: WEFT_COMPRESS. From version 2. */
  /* If set, ranks meet through it, and need neither a coordinator nor a job's name. It is called
   * once, from weft_comm_create, and bounds its own wait. From version 3. */
  weft_exchange exchange;
  void* exchange_context;
} weft_config;

#define WEFT_CONFIG_INIT {WEFT_CONFIG_VERSION, -1, -1, NULL, NULL, NULL, -1, -1, NULL, NULL}

/* The library's release, such as "0.2.0". */
WEFT_API const char* weft_version(void);
/* Why the calling thread's last failed call failed. Valid until its next failed call. */
WEFT_API const char* weft_last_error(void);

/* Blocks until every rank has joined. A NULL config reads everything from the environment. */
WEFT_API weft_status weft_comm_create(const weft_config* config, weft_comm** comm);
/* Both return -1 for NULL. */
WEFT_API int weft_comm_rank(const weft_comm* comm);
WEFT_API int weft_comm_size(const weft_comm* comm);
/* What this rank asked for, by its config or its environment. WEFT_COMPRESS_OFF for NULL. */
WEFT_API weft_compress weft_comm_compress(const weft_comm* comm);
/* The error that the communicator has failed with, or WEFT_OK. Does not block. */
WEFT_API weft_status weft_comm_status(weft_comm* comm);
/* Fails the communicator on every rank, and ends calls that other threads are blocked in. */
WEFT_API weft_status weft_comm_abort(weft_comm* comm);
/* The same, and every rank's error gives the first 400 bytes of `reason`. */
WEFT_API weft_status weft_comm_abort_because(weft_comm* comm, const char* reason);
/* Leaves, within a second, after up to WEFT_PEER_TIMEOUT for the data of weft_send_stream to be
 * received. Aborts first if requests are unfinished. Frees the communicator, its requests and its
 * weft_alloc buffers. NULL is ignored. */
WEFT_API weft_status weft_comm_destroy(weft_comm* comm);

/* Page-aligned, zeroed memory that ranks on the same host read and write in place, with no staging
 * copy. Both calls are local, and ranks may mix such buffers with plain ones. Once the communicator
 * has failed, peers may still write to the buffers: they may only be freed.
 * WEFT_CUDA gives zeroed memory on the calling thread's current GPU. */
WEFT_API weft_status weft_alloc(weft_comm* comm, size_t bytes, weft_memory kind, void** ptr);
/* Refuses a buffer that an unfinished request uses. NULL is ignored. */
WEFT_API weft_status weft_free(weft_comm* comm, void* ptr);

/* Collectives. Counts are in elements, and pointers need no alignment. `in` and `out` are either
 * disjoint or in place, as each call defines it. Both may be on a GPU: the call then runs on
 * the default stream, and waits for it. */

/* In place: in == out. */
WEFT_API weft_status weft_allreduce(weft_comm* comm, const void* in, void* out, size_t count,
                                    weft_dtype type, weft_op op);
/* `out` gets each rank's `count` elements, in rank order. In place: `in` is this rank's part. */
WEFT_API weft_status weft_allgather(weft_comm* comm, const void* in, void* out, size_t count,
                                    weft_dtype type);
/* `in` holds `count` elements for each rank; `out` gets the reduction of this rank's part. In
 * place: `out` is that part. */
WEFT_API weft_status weft_reduce_scatter(weft_comm* comm, const void* in, void* out, size_t count,
                                         weft_dtype type, weft_op op);
/* `in` is read on `root` only. In place: in == out. */
WEFT_API weft_status weft_broadcast(weft_comm* comm, const void* in, void* out, size_t count,
                                    weft_dtype type, int root);
WEFT_API weft_status weft_barrier(weft_comm* comm);
/* `out` is written on `root` only. In place: in == out. */
WEFT_API weft_status weft_reduce(weft_comm* comm, const void* in, void* out, size_t count,
                                 weft_dtype type, weft_op op, int root);
/* An allgather whose `out` is written on `root` only. In place: `in` is the root's part. */
WEFT_API weft_status weft_gather(weft_comm* comm, const void* in, void* out, size_t count,
                                 weft_dtype type, int root);
/* `in` is read on `root` only, and holds `count` elements for each rank. In place: `out` is the
 * root's part. */
WEFT_API weft_status weft_scatter(weft_comm* comm, const void* in, void* out, size_t count,
                                  weft_dtype type, int root);
/* `in` holds `count` elements for each rank, and `out` gets as many from each. Never in place. */
WEFT_API weft_status weft_alltoall(weft_comm* comm, const void* in, void* out, size_t count,
                                   weft_dtype type);
/* The same with a count and an offset, in elements, for each rank's part. The arrays are in host
 * memory, and are read before the call returns. With NULL offsets the parts lie end to end. No part
 * of `out` may overlap another part of either buffer. */
WEFT_API weft_status weft_alltoallv(weft_comm* comm, const void* in, const size_t* in_counts,
                                    const size_t* in_offsets, void* out, const size_t* out_counts,
                                    const size_t* out_offsets, weft_dtype type);

/* Sends and receives involve two ranks, and have no order with collectives. A receive takes the
 * oldest send from `peer` with its `tag`, which is not negative, and their counts and types must
 * agree. A send is finished once `in` may change, which for a small one can be before its receive
 * is posted. Ranks may each call weft_send once before weft_recv, at any size. */
WEFT_API weft_status weft_send(weft_comm* comm, const void* in, size_t count, weft_dtype type,
                               int peer, int tag);
WEFT_API weft_status weft_recv(weft_comm* comm, void* out, size_t count, weft_dtype type, int peer,
                               int tag);
/* Receives from any rank, and sets *peer to it before it finishes. */
WEFT_API weft_status weft_recv_any(weft_comm* comm, void* out, size_t count, weft_dtype type,
                                   int* peer, int tag);

/* The same on GPU memory, in the order of `stream`. They return at once, except that the first
 * collective sets things up with the other ranks, and can be captured in a CUDA graph. A
 * communicator keeps to one GPU. If it fails, its kernels end and leave `out` undefined: after
 * waiting for the stream, ask weft_comm_status. Order a graph's launches with the communicator's
 * other calls yourself. A send holds its stream only until its data has been copied and the last
 * send from that stream to that peer has been received. */
WEFT_API weft_status weft_allreduce_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                           weft_dtype type, weft_op op, weft_stream stream);
WEFT_API weft_status weft_allgather_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                           weft_dtype type, weft_stream stream);
WEFT_API weft_status weft_reduce_scatter_stream(weft_comm* comm, const void* in, void* out,
                                                size_t count, weft_dtype type, weft_op op,
                                                weft_stream stream);
WEFT_API weft_status weft_broadcast_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                           weft_dtype type, int root, weft_stream stream);
WEFT_API weft_status weft_barrier_stream(weft_comm* comm, weft_stream stream);
WEFT_API weft_status weft_reduce_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                        weft_dtype type, weft_op op, int root, weft_stream stream);
WEFT_API weft_status weft_gather_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                        weft_dtype type, int root, weft_stream stream);
WEFT_API weft_status weft_scatter_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                         weft_dtype type, int root, weft_stream stream);
WEFT_API weft_status weft_alltoall_stream(weft_comm* comm, const void* in, void* out, size_t count,
                                          weft_dtype type, weft_stream stream);
WEFT_API weft_status weft_alltoallv_stream(weft_comm* comm, const void* in, const size_t* in_counts,
                                           const size_t* in_offsets, void* out,
                                           const size_t* out_counts, const size_t* out_offsets,
                                           weft_dtype type, weft_stream stream);
WEFT_API weft_status weft_send_stream(weft_comm* comm, const void* in, size_t count,
                                      weft_dtype type, int peer, int tag, weft_stream stream);
WEFT_API weft_status weft_recv_stream(weft_comm* comm, void* out, size_t count, weft_dtype type,
                                      int peer, int tag, weft_stream stream);

/* These start a call that a progress thread carries out. Leave the buffers alone until the request
 * has been ended. Any number may be outstanding. Collectives finish in order, except that later
 * ones may overtake an alltoallv. GPU buffers are read in the order of the default stream. */
WEFT_API weft_status weft_iallreduce(weft_comm* comm, const void* in, void* out, size_t count,
                                     weft_dtype type, weft_op op, weft_request** request);
WEFT_API weft_status weft_iallgather(weft_comm* comm, const void* in, void* out, size_t count,
                                     weft_dtype type, weft_request** request);
WEFT_API weft_status weft_ireduce_scatter(weft_comm* comm, const void* in, void* out, size_t count,
                                          weft_dtype type, weft_op op, weft_request** request);
WEFT_API weft_status weft_ibroadcast(weft_comm* comm, const void* in, void* out, size_t count,
                                     weft_dtype type, int root, weft_request** request);
WEFT_API weft_status weft_ibarrier(weft_comm* comm, weft_request** request);
WEFT_API weft_status weft_ireduce(weft_comm* comm, const void* in, void* out, size_t count,
                                  weft_dtype type, weft_op op, int root, weft_request** request);
WEFT_API weft_status weft_igather(weft_comm* comm, const void* in, void* out, size_t count,
                                  weft_dtype type, int root, weft_request** request);
WEFT_API weft_status weft_iscatter(weft_comm* comm, const void* in, void* out, size_t count,
                                   weft_dtype type, int root, weft_request** request);
WEFT_API weft_status weft_ialltoall(weft_comm* comm, const void* in, void* out, size_t count,
                                    weft_dtype type, weft_request** request);
WEFT_API weft_status weft_ialltoallv(weft_comm* comm, const void* in, const size_t* in_counts,
                                     const size_t* in_offsets, void* out, const size_t* out_counts,
                                     const size_t* out_offsets, weft_dtype type,
                                     weft_request** request);
WEFT_API weft_status weft_isend(weft_comm* comm, const void* in, size_t count, weft_dtype type,
                                int peer, int tag, weft_request** request);
WEFT_API weft_status weft_irecv(weft_comm* comm, void* out, size_t count, weft_dtype type, int peer,
                                int tag, weft_request** request);
WEFT_API weft_status weft_irecv_any(weft_comm* comm, void* out, size_t count, weft_dtype type,
                                    int* peer, int tag, weft_request** request);
/* Sets *done. If that is 1, frees the request and returns the call's outcome. */
WEFT_API weft_status weft_test(weft_request* request, int* done);
/* Blocks, frees the request and returns the call's outcome. */
WEFT_API weft_status weft_wait(weft_request* request);
/* As weft_test, after blocking until the request is done or that long has passed. */
WEFT_API weft_status weft_wait_for(weft_request* request, int timeout_ms, int* done);

/* Marks the end of a training step, for the step counters. Local. */
WEFT_API weft_status weft_step(weft_comm* comm);

#ifdef __cplusplus
}
#endif

#endif /* WEFT_H_ */
