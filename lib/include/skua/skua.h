/* Skua's C API: a worker polls links, and its endpoints exchange reliable, ordered messages.
 *
 * Threads. A worker and everything opened on it belong to one thread at a time, which may change.
 * There is no lock, no hidden thread and no thread-local state. Nothing moves between polls.
 *
 * Buffers. A call that returns SKUA_OK has started an operation, which ends exactly once. Until
 * then its buffers belong to Skua. Vectors, arguments and options are free when the call returns.
 *
 * Growth. An options struct starts with its own size: `{.size = sizeof options}`. Zero in any other
 * field, or a null pointer for the whole, means the default. Fields are only ever appended, so a
 * program runs on a newer library, and on an older one unless it sets a field unknown to that one.
 */

#ifndef SKUA_SKUA_H_
#define SKUA_SKUA_H_

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct skua_worker skua_worker;
typedef struct skua_endpoint skua_endpoint;
typedef struct skua_region skua_region;

/* The library's version, such as "0.1.0". */
const char* skua_version(void);

/* ---- Errors ---- */

typedef enum skua_error {
  SKUA_OK = 0,

  /* The call was refused, and no completion follows. */
  SKUA_ERROR_AGAIN = 1, /* Poll, then try again. */
  SKUA_ERROR_INVALID_ARGUMENT = 2,
  SKUA_ERROR_TOO_LARGE = 3,
  SKUA_ERROR_TOO_MANY_SEGMENTS = 4,
  SKUA_ERROR_TOO_MANY_PEERS = 5, /* Also in a completion, when the limit is the peer's. */

  /* The operation ended here. */
  SKUA_ERROR_TRUNCATED = 6,
  SKUA_ERROR_CANCELED = 7,
  SKUA_ERROR_NO_MESSAGE = 8,

  /* The peer rejected the operation, and nothing was touched. */
  SKUA_ERROR_UNKNOWN_HANDLER = 9,
  SKUA_ERROR_UNKNOWN_CHANNEL = 10,
  SKUA_ERROR_BAD_KEY = 11,
  SKUA_ERROR_OUT_OF_RANGE = 12,
  SKUA_ERROR_ACCESS_DENIED = 13,
  SKUA_ERROR_NO_SPACE = 14,

  /* The transfer stopped part of the way. */
  SKUA_ERROR_REVOKED = 15,
  SKUA_ERROR_ABORTED = 16,

  /* The connection ended. The operation may or may not have taken effect. */
  SKUA_ERROR_PEER_TIMEOUT = 17,
  SKUA_ERROR_PEER_RESET = 18,
  SKUA_ERROR_PEER_CLOSED = 19,
  SKUA_ERROR_PATH_MTU = 20,
  SKUA_ERROR_PROTOCOL = 21,

  /* Never in a completion. */
  SKUA_ERROR_SYSTEM = 128,      /* The machine refused; the skua_reason says why. */
  SKUA_ERROR_UNSUPPORTED = 129, /* An option or flag of a newer library was set. */
  SKUA_ERROR_BUSY = 130,
  SKUA_ERROR_FATAL = 131 /* Memory ran out or a callback threw. The worker can only be closed. */
} skua_error;

/* A static phrase that names the cause. */
const char* skua_describe(skua_error error);

/* A call that takes one of these fills it when it fails. The pointer may be null. */
typedef struct skua_reason {
  char text[512];
} skua_reason;

/* ---- Addresses ---- */

/* An opaque value that compares with ==. Zero is no address, or any. */
typedef uint64_t skua_address;

/* Parses "HOST:PORT", where HOST is a name, an IPv4 address or empty. A name may block. */
skua_error skua_address_resolve(const char* text, skua_address* address, skua_reason* reason);

/* Writes "HOST:PORT", cut to `capacity` with its terminator, and returns `text`. */
#define SKUA_ADDRESS_TEXT_BYTES 64
char* skua_address_format(skua_address address, char* text, size_t capacity);

/* ---- Workers ---- */

typedef enum skua_log_level { SKUA_LOG_ERROR, SKUA_LOG_WARNING, SKUA_LOG_INFO } skua_log_level;

/* Sets a limit to zero, where a plain zero would mean its default. */
#define SKUA_ZERO UINT64_MAX

typedef struct skua_worker_options {
  size_t size;
  const char* device; /* KIND[:NAME][,key=value...]; the default is "udp". */
  void (*log)(void* user, skua_log_level level, const char* line);
  void* log_user;
  /* As in skua::Settings of <skua/types.h>. */
  uint64_t peer_timeout_ms;
  uint64_t idle_timeout_ms;
  uint64_t linger_ms;
  uint64_t eager_bytes;
  uint64_t unexpected_bytes;
  uint64_t unexpected_messages;
  uint64_t max_peers;
  uint64_t flags;
} skua_worker_options;

#define SKUA_WORKER_NO_COALESCING 1U

skua_error skua_worker_open(const skua_worker_options* options, skua_worker** worker,
                            skua_reason* reason);

/* SKUA_ERROR_BUSY while it has endpoints or regions. Every close accepts a null pointer. */
skua_error skua_worker_close(skua_worker* worker);

/* Receives up to `budget` frames, and at most one burst for each link, runs them to completions and
 * callbacks, fires timers and sends. Never blocks. Returns the frames received and sent, or
 * -SKUA_ERROR_FATAL. */
int skua_worker_poll(skua_worker* worker, size_t budget);

/* Sends what is held back: acknowledgements, and the batch that sends join from the 17th after a
 * poll. Call it before leaving the worker alone for long. */
skua_error skua_worker_flush(skua_worker* worker);

/* To sleep: call skua_worker_prepare_sleep, wait until the descriptor is readable or the returned
 * nanoseconds have passed, and poll. Zero means that there is work now, and INT64_MAX that no timer
 * runs. The descriptor is fixed for the life of the worker. */
int skua_worker_descriptor(const skua_worker* worker);
int64_t skua_worker_prepare_sleep(skua_worker* worker);

/* Calls `visit` for every counter. Any thread may do this at any time. */
skua_error skua_worker_statistics(const skua_worker* worker,
                                  void (*visit)(void* user, const char* name, uint64_t value),
                                  void* user);

/* ---- Completions ---- */

typedef enum skua_operation {
  SKUA_OPERATION_SEND = 0,
  SKUA_OPERATION_RECEIVE = 1,
  SKUA_OPERATION_WRITE = 2,
  SKUA_OPERATION_READ = 3,
  SKUA_OPERATION_ACTIVE_MESSAGE = 6,
  SKUA_OPERATION_PULL = 7,
  SKUA_OPERATION_REMOTE_WRITE = 8 /* A peer's write that carried data. */
} skua_operation;

typedef struct skua_completion {
  void* context;
  skua_error error;
  skua_operation operation;
  size_t length;  /* The bytes sent or placed. */
  size_t dropped; /* The bytes cut off by SKUA_ERROR_TRUNCATED. */
  void* buffer;   /* Where a received message or a remote write begins. */
  skua_address peer;
  uint64_t tag;
  uint64_t data;
  uint64_t flags;
} skua_completion;

#define SKUA_COMPLETION_TAGGED 1U
#define SKUA_COMPLETION_DATA 2U

/* Moves up to `count` waiting completions into the array, and returns how many. `size` is
 * sizeof(skua_completion) as the caller knows it. */
size_t skua_worker_completions(skua_worker* worker, skua_completion* completions, size_t count,
                               size_t size);

/* ---- Registered memory ---- */

#define SKUA_ACCESS_READ 1U
#define SKUA_ACCESS_WRITE 2U

/* Buffers need no registration. It lets peers reach the memory as far as `access` allows, and some
 * links send from it with no copy. Once the region is closed no peer touches the memory. */
skua_error skua_region_open(skua_worker* worker, void* memory, size_t bytes, unsigned access,
                            skua_region** region, skua_reason* reason);
void skua_region_close(skua_region* region);

/* Unguessable. Peers address the region by this key and an offset from its start. */
uint64_t skua_region_key(const skua_region* region);

/* ---- Endpoints ---- */

typedef struct skua_endpoint_options {
  size_t size;
  skua_address address; /* A zero host is the device's own, and a zero port any free one. */
  const char* device;   /* The default is the worker's. Another joins the same poll. */
  /* Runs inside the poll, as a handler does. `cause` is SKUA_OK if an idle peer parted. */
  void (*peer_event)(void* user, skua_address peer, int up, skua_error cause);
  void* peer_event_user;
} skua_endpoint_options;

skua_error skua_endpoint_open(skua_worker* worker, const skua_endpoint_options* options,
                              skua_endpoint** endpoint, skua_reason* reason);

/* Polls the worker until what was sent is acknowledged, for at most the linger time. Operations
 * still open then complete with SKUA_ERROR_CANCELED. */
void skua_endpoint_close(skua_endpoint* endpoint);

skua_address skua_endpoint_address(const skua_endpoint* endpoint);

/* ---- Messages and remote access ---- */

#define SKUA_MAX_SEGMENTS 64
#define SKUA_MAX_INJECT_BYTES 4096

/* Each has its own order, queue limit and back-pressure, and a higher one is sent first. */
#define SKUA_PRIORITY_LOW (-1)
#define SKUA_PRIORITY_NORMAL 0
#define SKUA_PRIORITY_HIGH 1
#define SKUA_PRIORITY_URGENT 2

typedef struct skua_send_options {
  size_t size;
  void* context; /* Comes back in the completion. */
  uint64_t flags;
  uint64_t data;
  int64_t priority;
} skua_send_options;

#define SKUA_SEND_DATA 1U   /* Put `data` in the peer's completion, for sends and writes. */
#define SKUA_SEND_INJECT 2U /* Copy the payload: the buffer is free at once. */
#define SKUA_SEND_QUIET 4U  /* Report only a failure. */
#define SKUA_SEND_MORE 8U   /* Hold this for the next operation, a poll or a flush. */
#define SKUA_SEND_FENCE 16U /* Wait for all earlier requests of this priority to the peer. */

typedef struct skua_receive_options {
  size_t size;
  void* context;
  skua_address source; /* Zero matches any peer. */
  uint64_t ignore;     /* The tag bits that need not match. */
} skua_receive_options;

/* A send completes when the peer has placed it in a receive buffer or stored it whole. */
skua_error skua_send(skua_endpoint* endpoint, skua_address peer, const struct iovec* buffers,
                     size_t count, const skua_send_options* options);
skua_error skua_send_tagged(skua_endpoint* endpoint, skua_address peer, uint64_t tag,
                            const struct iovec* buffers, size_t count,
                            const skua_send_options* options);
skua_error skua_receive(skua_endpoint* endpoint, const struct iovec* buffers, size_t count,
                        const skua_receive_options* options);
skua_error skua_receive_tagged(skua_endpoint* endpoint, uint64_t tag, const struct iovec* buffers,
                               size_t count, const skua_receive_options* options);

/* These complete when they have taken effect at the peer. */
skua_error skua_write(skua_endpoint* endpoint, skua_address peer, uint64_t key, uint64_t offset,
                      const struct iovec* buffers, size_t count, const skua_send_options* options);
skua_error skua_read(skua_endpoint* endpoint, skua_address peer, uint64_t key, uint64_t offset,
                     const struct iovec* buffers, size_t count, const skua_send_options* options);

/* Ends an unmatched receive or an unsent operation with SKUA_ERROR_CANCELED.
 * SKUA_ERROR_NO_MESSAGE if there is none with this context. */
skua_error skua_cancel(skua_endpoint* endpoint, void* context);

/* ---- Active messages ---- */

#define SKUA_MAX_ARGUMENTS 8
#define SKUA_INLINE_PAYLOAD_BYTES 1024 /* Up to this size a payload always comes in place. */

/* Who sent an active message. A reply reaches only the same run of the same peer. */
typedef struct skua_requester {
  skua_address address;
  uint64_t connection;
} skua_requester;

/* It and what it points to die when the handler returns. */
typedef struct skua_message {
  size_t size;
  skua_requester from;
  const uint64_t* arguments;
  size_t argument_count;
  const void* payload; /* Null if it is still at the sender. */
  size_t length;       /* Of the payload, wherever it is. */
  /* Not zero if the payload is still at the sender. Then it must be pulled exactly once, now or
   * later; pulling into no buffer declines it. */
  uint64_t pending;
  int64_t priority; /* As it was sent. A reply may want the same. */
} skua_message;

/* Runs inside the poll. It may start operations, and must not poll or close anything. */
typedef void (*skua_handler)(void* user, const skua_message* message);

/* A null handler removes the one that has this id. */
skua_error skua_set_handler(skua_endpoint* endpoint, uint8_t id, skua_handler handler, void* user);

/* A peer's requests run in the order sent, and so do its replies. A reply needs no room in the
 * queue of requests, and may be sent after the handler has returned. */
skua_error skua_request(skua_endpoint* endpoint, skua_address peer, uint8_t handler,
                        const uint64_t* arguments, size_t argument_count,
                        const struct iovec* payload, size_t count,
                        const skua_send_options* options);
skua_error skua_reply(skua_endpoint* endpoint, skua_requester to, uint8_t handler,
                      const uint64_t* arguments, size_t argument_count, const struct iovec* payload,
                      size_t count, const skua_send_options* options);

/* SKUA_ERROR_NO_MESSAGE if the payload was pulled already or its sender is gone. */
skua_error skua_pull(skua_endpoint* endpoint, uint64_t pending, const struct iovec* buffers,
                     size_t count, void* context);

/* ---- Datagrams ----
 *
 * Plain UDP in bursts, built and received in the link's own buffers. Each datagram is one frame. It
 * may be lost, repeated, reordered or damaged, and no completion follows it. The two structs that
 * come in arrays never grow. */

typedef struct skua_datagram_endpoint skua_datagram_endpoint;

typedef struct skua_datagram {
  const void* payload; /* The receive buffer itself. */
  size_t length;
  skua_address peer;
  skua_address local; /* Which of the endpoint's addresses it was sent to. */
} skua_datagram;

/* Write the payload at `data`, and set `length` and `peer`. */
typedef struct skua_datagram_buffer {
  void* data; /* Has room for skua_datagram_max_payload bytes, and any alignment. */
  size_t length;
  skua_address peer;
  skua_address local; /* Which of the endpoint's addresses it leaves from. Zero is the first. */
} skua_datagram_buffer;

typedef struct skua_datagram_options {
  size_t size;
  skua_address address; /* These two are as in skua_endpoint_options. */
  const char* device;
  /* Runs inside the poll, as a skua_handler does, and its datagrams die when it returns. With none,
   * arrivals are dropped and counted. */
  void (*handler)(void* user, const skua_datagram* datagrams, size_t count);
  void* handler_user;
} skua_datagram_options;

skua_error skua_datagram_open(skua_worker* worker, const skua_datagram_options* options,
                              skua_datagram_endpoint** endpoint, skua_reason* reason);
void skua_datagram_close(skua_datagram_endpoint* endpoint);

/* That of its first port. */
skua_address skua_datagram_address(const skua_datagram_endpoint* endpoint);
size_t skua_datagram_max_payload(const skua_datagram_endpoint* endpoint);

/* Binds a further port, which shares the handler and the bursts. A zero port is any free one. */
skua_error skua_datagram_add_port(skua_datagram_endpoint* endpoint, skua_address wanted,
                                  skua_address* bound, skua_reason* reason);

/* Points `*buffers` at up to `count` buffers, which are lent until the next send or reserve, and
 * returns how many, or -SKUA_ERROR_FATAL. There are fewer if a burst is shorter, and few or none if
 * the link is full: poll, and try again. */
int skua_datagram_reserve(skua_datagram_endpoint* endpoint, size_t count,
                          skua_datagram_buffer** buffers);

/* Sends the first `count` of the reserved buffers, and gives all of them back to the link. If one
 * is too long or has a wrong address, none is sent. */
skua_error skua_datagram_send(skua_datagram_endpoint* endpoint, size_t count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif /* SKUA_SKUA_H_ */
