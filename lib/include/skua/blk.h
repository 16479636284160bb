/* libskua-blk: block storage over Skua. Link with `pkg-config --libs skua-blk`.
 *
 * Threads. A target, or an initiator with its volumes, belongs to one thread at a time. Each has a
 * worker of its own, and nothing moves between its polls. Callbacks run inside the poll. They may
 * submit and complete, and must not poll, add, remove or close, unless that is said below.
 *
 * After SKUA_ERROR_FATAL, when memory has run out or a callback has thrown, the object is
 * abandoned: no callback runs again, its buffers are not touched, and a close frees nothing, not
 * even its port.
 *
 * Options are sized structs, as in <skua/skua.h>. The outcome of I/O is an errno value.
 */

#ifndef SKUA_BLK_H_
#define SKUA_BLK_H_

#include <skua/skua.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct skua_blk_initiator skua_blk_initiator;
typedef struct skua_blk_volume skua_blk_volume;
typedef struct skua_blk_target skua_blk_target;

/* ---- Both sides ---- */

#define SKUA_BLK_READ 1U
#define SKUA_BLK_WRITE 2U
#define SKUA_BLK_FLUSH 3U   /* Makes durable each write and discard that ended before it began. */
#define SKUA_BLK_DISCARD 4U /* The range reads as zeros afterwards. */
#define SKUA_BLK_EXTENTS 6U /* Says which parts of the range are holes. */

/* A flag of a write or a discard: it ends only when it is durable. */
#define SKUA_BLK_FUA 1U

/* The flags of a volume. */
#define SKUA_BLK_READ_ONLY 1U
#define SKUA_BLK_HAS_EXTENTS 2U
#define SKUA_BLK_UNIDENTIFIED 4U /* After a restart of its target, it is another volume. */
#define SKUA_BLK_DEFAULT 8U      /* An initiator that names no volume gets it. */

/* A name has up to 63 letters, digits and the signs "._-:+@", and its terminator. */
#define SKUA_BLK_NAME_BYTES 64
#define SKUA_BLK_MAX_VOLUMES 1024

/* The flags of an extent. With neither, it may hold data. */
#define SKUA_BLK_EXTENT_HOLE 1U
#define SKUA_BLK_EXTENT_ZERO 2U

/* It comes in arrays, and never grows. */
typedef struct skua_blk_extent {
  uint32_t length;
  uint32_t flags;
} skua_blk_extent;

/* ---- The initiator ---- */

typedef struct skua_blk_initiator_options {
  size_t size;
  const char* target; /* HOST:PORT. It need not be running yet. */
  const char* device; /* This and the next four are as in skua_worker_options. */
  void (*log)(void* user, skua_log_level level, const char* line);
  void* log_user;
  uint64_t peer_timeout_ms;
  uint64_t keepalive_ms;
  /* How long a request goes on reconnecting once the target has failed: 60 s, or SKUA_ZERO. */
  uint64_t retry_ms;
  uint64_t flags;
} skua_blk_initiator_options;

/* Looks the target's name up for each connection, on a thread that ends with the look-up. Without
 * it there is no thread: skua_blk_initiator_open looks the name up once, and may block. */
#define SKUA_BLK_FOLLOW_NAME 1U

skua_error skua_blk_initiator_open(const skua_blk_initiator_options* options,
                                   skua_blk_initiator** initiator, skua_reason* reason);

/* Ends what is open with ECANCELED, in callbacks that can submit nothing more, and closes the
 * volumes. A write that ends so may still reach the disk. */
void skua_blk_initiator_close(skua_blk_initiator* initiator);

/* Sends what was submitted, and runs the callbacks of what has ended. Never blocks. Returns zero if
 * there was nothing to do, or -SKUA_ERROR_FATAL. */
int skua_blk_initiator_poll(skua_blk_initiator* initiator);

/* As for a worker. */
int skua_blk_initiator_descriptor(const skua_blk_initiator* initiator);
int64_t skua_blk_initiator_prepare_sleep(skua_blk_initiator* initiator);

/* Where the target was last found. */
skua_address skua_blk_initiator_target(const skua_blk_initiator* initiator);

/* It may be copied, also to another thread, and never grows. */
typedef struct skua_blk_volume_info {
  char name[SKUA_BLK_NAME_BYTES]; /* May be empty for the default volume. */
  uint64_t id;
  uint64_t size_bytes;
  uint64_t block_bytes; /* Any range works, and whole blocks are faster. */
  uint64_t flags; /* SKUA_BLK_READ_ONLY also if it is so only for this initiator's key. The upper
                     half is Skua's own. */
  uint64_t reserved[4]; /* For later versions. Copy it with the rest. */
} skua_blk_volume_info;

/* It and what it points to die when the callback returns. */
typedef struct skua_blk_result {
  size_t size;
  /* Zero, or:
   *   EINVAL      the range reaches past the end   ENOENT     no such volume
   *   EROFS       the volume is read-only          ESTALE     it is gone, or another has its place
   *   EACCES      the key has no right to it       ETIMEDOUT  the target cannot be reached
   *   ENOSPC      the disk is full                 ECANCELED  the initiator was closed
   *   EOPNOTSUPP  the disk cannot discard          EPROTO     the peer is no block target
   *   EIO         the disk failed. For a flush, also: the target may have lost writes that this
   *               initiator made since the last one. Each open volume hears of that once, in all
   *               the flushes that it then has open. If none has, the next to be opened does. */
  int64_t error;
  const char* text; /* What failed and why. Empty on success. */
  /* For a read, write, flush or discard that succeeded: the volume's epoch when its first part was
   * done. That changes when unflushed writes may have been lost. A host that flushes through one
   * initiator what it wrote through another compares them. */
  uint64_t epoch;
  /* They follow each other from the request's offset. There is one at least, and they may cover
   * less than was asked for. */
  const skua_blk_extent* extents;
  size_t extent_count;
  const skua_blk_volume_info* volumes;
  size_t volume_count;
} skua_blk_result;

/* Runs once for each call that returned SKUA_OK. It may close a volume. */
typedef void (*skua_blk_callback)(void* user, const skua_blk_result* result);

/* Ask for all the volumes that this initiator may use, or for one. A null or empty name is the
 * default volume. Both wait for the target for one peer timeout. */
skua_error skua_blk_list(skua_blk_initiator* initiator, skua_blk_callback done, void* user);
skua_error skua_blk_describe(skua_blk_initiator* initiator, const char* name,
                             skua_blk_callback done, void* user);

/* Sends nothing. `info` may come from another initiator. Requests reach only the volume that it
 * describes, whatever the target exports later. A block device of a target of version 0.1.0 has no
 * id, so for that this holds from this initiator's first contact. */
skua_error skua_blk_volume_open(skua_blk_initiator* initiator, const skua_blk_volume_info* info,
                                skua_blk_volume** volume);

/* SKUA_ERROR_BUSY while it has requests whose callbacks have not begun. */
skua_error skua_blk_volume_close(skua_blk_volume* volume);

typedef struct skua_blk_request {
  size_t size;
  uint64_t operation;
  uint64_t flags;
  uint64_t offset; /* In bytes, as the length is. Both are zero for a flush. */
  uint64_t length;
  /* For a read or a write: any number, with `length` bytes at least. The memory is Skua's until the
   * callback, and the vector is free at once. */
  const struct iovec* buffers;
  size_t buffer_count;
  skua_blk_callback done;
  void* user;
} skua_blk_request;

/* Any number may be open, of any length. They leave at the next poll, take effect in any order, and
 * are sent again after a reconnection. */
skua_error skua_blk_submit(skua_blk_volume* volume, const skua_blk_request* request);

/* ---- The target ---- */

/* The memory for I/O is taken in pieces of this size. */
#define SKUA_BLK_SLAB_BYTES (2U << 20)

typedef struct skua_blk_target_options {
  size_t size;
  const char* listen; /* HOST:PORT. A name may block. */
  const char* device; /* This and the next four are as in skua_worker_options. */
  void (*log)(void* user, skua_log_level level, const char* line);
  void* log_user;
  uint64_t peer_timeout_ms;
  uint64_t keepalive_ms;
  /* For several threads behind one address, as in skua_endpoint_options. Open one shard, and give
   * it as `first` to the others, in place of `listen`. It must not be closed during their opening,
   * and may be polled. Add the same volumes to each. */
  uint64_t shard_index;
  uint64_t shard_count;
  const skua_blk_target* first;
  /* Both or neither. A slab is aligned to 4096 at least. If there is none to give, requests wait in
   * turn. The target keeps up to 16 spare ones. */
  void* (*allocate_slab)(void* user);
  void (*free_slab)(void* user, void* slab);
  void* slab_user;
} skua_blk_target_options;

/* Add the volumes before the first poll: a request for one that is missing fails. */
skua_error skua_blk_target_open(const skua_blk_target_options* options, skua_blk_target** target,
                                skua_reason* reason);

/* From the first call it starts no more requests; initiators will send them to its successor.
 * SKUA_ERROR_BUSY while the host has I/O to complete, and then for up to 500 ms while answers are
 * unacknowledged: poll, and call again. It never blocks. */
skua_error skua_blk_target_close(skua_blk_target* target);

/* Takes requests, and sends the answers of what was completed. Never blocks. Returns zero if there
 * was nothing to do, or -SKUA_ERROR_FATAL. */
int skua_blk_target_poll(skua_blk_target* target);

/* As for a worker. */
int skua_blk_target_descriptor(const skua_blk_target* target);
int64_t skua_blk_target_prepare_sleep(skua_blk_target* target);

skua_address skua_blk_target_address(const skua_blk_target* target);

/* The host's until it completes it. The range lies within the volume, and is whole blocks. It is
 * empty only for a flush. */
typedef struct skua_blk_io {
  size_t size;
  uint64_t operation;
  uint64_t flags;
  uint64_t offset;
  uint64_t length;      /* Up to 1 MiB and two blocks; 64 MiB for a discard; 2 GiB for extents. */
  void* data;           /* For a read or a write: within one slab, and aligned to 4096. */
  uint64_t scratch[16]; /* For the host's own state. Zero at first. */
} skua_blk_io;

/* On the target's thread, from within `submit` or at any later time. `error` is zero or an errno
 * value. ENOSPC, EDQUOT and EFBIG reach the initiator as ENOSPC, EOPNOTSUPP as itself, and any
 * other as EIO. */
void skua_blk_io_complete(skua_blk_io* io, int error);

/* For SKUA_BLK_EXTENTS, before completing it: appends the next part of the range. Returns zero if
 * no more are wanted. With none, the whole range counts as data. */
int skua_blk_io_add_extent(skua_blk_io* io, uint64_t length, uint32_t flags);

typedef struct skua_blk_export_options {
  size_t size;
  const char* name;
  /* The same for as long as the contents are, across restarts, and different for other contents.
   * skua_blk_id makes one. Zero gives a random one, and SKUA_BLK_UNIDENTIFIED. */
  uint64_t id;
  /* Its low 56 bits change whenever writes that were completed and not flushed may have been lost.
   * Zero: at each start. */
  uint64_t epoch;
  uint64_t size_bytes; /* Whole blocks. */
  /* A power of two up to 65536; 1 by default. The target reads, changes and writes the blocks that
   * a request covers in part, and holds back the other writes to them, on all its shards. */
  uint64_t block_bytes;
  uint64_t depth; /* How much I/O the host has at once from this shard; 128 by default. */
  uint64_t flags;
  void (*submit)(void* user, skua_blk_io* io);
  /* Null, or asked for each request: which of SKUA_ACCESS_READ and SKUA_ACCESS_WRITE that key has.
   * A volume is not listed to a key that cannot read it. With no key, `key_id` is zero. */
  unsigned (*access)(void* user, uint64_t key_id);
  void* user;
  /* Null, or the whole contents, which then have no blocks. Reads and writes go straight there, and
   * not to `submit`. Such a write with SKUA_BLK_FUA is followed by a flush. */
  void* memory;
} skua_blk_export_options;

/* Names and ids are unique within a target. The name may be empty for the default volume. */
skua_error skua_blk_target_add(skua_blk_target* target, const skua_blk_export_options* options,
                               skua_reason* reason);

/* From the first call, requests for it fail. SKUA_ERROR_BUSY while it is still in use: poll, and
 * call again. SKUA_ERROR_NO_MESSAGE if there is no such volume. */
skua_error skua_blk_target_remove(skua_blk_target* target, const char* name);

/* Calls `visit` for every counter of every volume on this shard. skua-info shows them too. */
skua_error skua_blk_target_statistics(const skua_blk_target* target,
                                      void (*visit)(void* user, const char* volume,
                                                    const char* name, uint64_t value),
                                      void* user);

/* An id for the volume that these bytes name, such as a UUID or a serial number. It is never zero,
 * and the same in every version. */
uint64_t skua_blk_id(const void* identity, size_t length);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif /* SKUA_BLK_H_ */
