/* Skua's C API: a worker polls links, and its endpoints exchange reliable, ordered messages.
 *
 * Threads. A worker and everything opened on it belong to one thread at a time, which may change.
 * The data path has no hidden thread and no lock. Nothing moves between polls.
 *
 * Buffers. A call that returns SKUA_OK has started an operation, which ends exactly once. Until
 * then its buffers belong to Skua. Vectors, arguments and options are free when the call returns.
 *
 * Growth. An options struct starts with its own size: `{.size = sizeof options}`. Zero in any other
 * field, or a null pointer for the whole, means the default. Fields are only ever appended, so a
 * program runs on a newer library, and on an older one unless it sets a field unknown to that one.
 *
 * Deadlines. A `timeout_ns` counts from now. Zero is no deadline, and below zero it has passed.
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
typedef struct skua_mailbox skua_mailbox;

/* The library's version, such as "0.2.0". */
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

  /* Only for calls, groups and receives with a deadline. */
  SKUA_ERROR_DEADLINE = 22,
  SKUA_ERROR_CALL_FAILED = 23, /* The server's own error, whose code is the completion's `data`. */
  SKUA_ERROR_OVERLOADED = 24,
  SKUA_ERROR_PEER_TOO_OLD = 25,
  SKUA_ERROR_NO_QUORUM = 26,
  SKUA_ERROR_IN_PROGRESS = 27, /* The outcome of a member that is still under way at a quorum. */
  SKUA_ERROR_NO_SUCH_SHARD = 28,

  /* The two sides have no key in common, or the connection's key was removed. */
  SKUA_ERROR_UNAUTHENTICATED = 29,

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

/* An opaque value that compares with ==. Zero is no address, or any. One of IPv6 means something
 * only in this process and its forked children. */
typedef uint64_t skua_address;

/* Parses "HOST:PORT", where HOST is a name, an IPv4 address, an IPv6 address in brackets, or empty.
 * A name may block. "HOST:PORT/INDEX" is one shard of a server. */
skua_error skua_address_resolve(const char* text, skua_address* address, skua_reason* reason);

/* The address that reaches one shard of `server`, and that its answers come from. */
skua_error skua_address_of_shard(skua_address server, size_t index, skua_address* address,
                                 skua_reason* reason);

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
  uint64_t keepalive_ms;
} skua_worker_options;

#define SKUA_WORKER_NO_COALESCING 1U

skua_error skua_worker_open(const skua_worker_options* options, skua_worker** worker,
                            skua_reason* reason);

/* SKUA_ERROR_BUSY while it has endpoints of either kind, or regions. Every close accepts a null
 * pointer. */
skua_error skua_worker_close(skua_worker* worker);

/* Receives up to `budget` frames, and at most one burst for each link, runs them to completions and
 * callbacks, fires timers and sends. Never blocks. Returns the frames received and sent, and one
 * more if a timer of the program or posted work has run; or -SKUA_ERROR_FATAL. */
int skua_worker_poll(skua_worker* worker, size_t budget);

/* Sends what is held back: acknowledgements, and the batch that sends join from the 17th after a
 * poll. Call it before leaving the worker alone for long. */
skua_error skua_worker_flush(skua_worker* worker);

/* To sleep: call skua_worker_prepare_sleep, wait until the descriptor is readable or the returned
 * nanoseconds have passed, and poll. Zero means that there is work now, and INT64_MAX that no timer
 * runs. The descriptor is fixed for the life of the worker. */
int skua_worker_descriptor(const skua_worker* worker);
int64_t skua_worker_prepare_sleep(skua_worker* worker);

/* Does that sleeping, for at most this long. */
skua_error skua_worker_sleep(skua_worker* worker, int64_t nanoseconds);

/* Calls `visit` for every counter. Any thread may do this at any time. */
skua_error skua_worker_statistics(const skua_worker* worker,
                                  void (*visit)(void* user, const char* name, uint64_t value),
                                  void* user);

/* ---- Timers and the mailbox ---- */

/* Runs inside the poll. It may start operations, and must not poll or close anything. */
typedef void (*skua_action)(void* user);

/* Runs `action` once, in the first poll after the delay. `timer`, which may be null, gets an id
 * that is never zero. */
skua_error skua_timer_start(skua_worker* worker, int64_t delay_ns, skua_action action, void* user,
                            uint64_t* timer);

/* SKUA_ERROR_NO_MESSAGE if it has run or been canceled. */
skua_error skua_timer_cancel(skua_worker* worker, uint64_t timer);

/* The one way into a worker from other threads. The worker's thread opens it. It may outlive the
 * worker, and any thread may close it once none posts. What it has posted still runs. */
skua_error skua_mailbox_open(skua_worker* worker, skua_mailbox** mailbox, skua_reason* reason);
void skua_mailbox_close(skua_mailbox* mailbox);

/* From any thread: has `action` run in the worker's next poll, in the order posted, and wakes the
 * worker. SKUA_ERROR_CANCELED if that has been closed; what was still waiting then never runs.
 * SKUA_ERROR_SYSTEM if memory ran out. */
skua_error skua_mailbox_post(const skua_mailbox* mailbox, skua_action action, void* user);

/* ---- Completions ---- */

typedef enum skua_operation {
  SKUA_OPERATION_SEND = 0,
  SKUA_OPERATION_RECEIVE = 1,
  SKUA_OPERATION_WRITE = 2,
  SKUA_OPERATION_READ = 3,
  SKUA_OPERATION_ACTIVE_MESSAGE = 6,
  SKUA_OPERATION_PULL = 7,
  SKUA_OPERATION_REMOTE_WRITE = 8, /* A peer's write that carried data. */
  SKUA_OPERATION_CALL = 10,
  SKUA_OPERATION_GROUP = 11,
  SKUA_OPERATION_ROOM = 12
} skua_operation;

typedef struct skua_completion {
  void* context;
  skua_error error;
  skua_operation operation;
  size_t length;  /* The bytes sent or placed. */
  size_t dropped; /* The bytes cut off by SKUA_ERROR_TRUNCATED. */
  void* buffer;   /* Where a received message, an answer or a remote write begins. */
  skua_address peer;
  uint64_t tag;
  uint64_t data;
  uint64_t flags;
} skua_completion;

#define SKUA_COMPLETION_TAGGED 1U
#define SKUA_COMPLETION_DATA 2U
#define SKUA_COMPLETION_MAY_HAVE_RUN \
  4U /* Without it, a call's handler has not run and never will. */

/* Moves up to `count` waiting completions into the array, and returns how many. `size` is
 * sizeof(skua_completion) as the caller knows it. */
size_t skua_worker_completions(skua_worker* worker, skua_completion* completions, size_t count,
                               size_t size);

/* The same, and for each it puts in `key_ids` the key that the sender had when that receive, pull
 * or remote write came, even if it has gone since. Zero for any other, and with no key. */
size_t skua_worker_completions_with_keys(skua_worker* worker, skua_completion* completions,
                                         size_t count, size_t size, uint64_t* key_ids);

/* Writes skua_describe(error), or what more is known of why `peer` last failed with it, and returns
 * the text. */
const char* skua_worker_explain(const skua_worker* worker, skua_address peer, skua_error error,
                                skua_reason* reason);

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

#define SKUA_MAX_SHARDS 256 /* Behind one address. */
#define SKUA_KEY_BYTES 32
#define SKUA_MAX_KEYS 4096 /* In one list. */

/* Random bytes, never a password. Skua copies the keys that it is given, and wipes its copies. */
typedef struct skua_secret_key {
  uint8_t bytes[SKUA_KEY_BYTES];
} skua_secret_key;

/* Names a key, and gives nothing of it away. Zero only if `key` is null or memory ran out. */
uint64_t skua_key_id(const skua_secret_key* key);

typedef struct skua_endpoint_options {
  size_t size;
  skua_address address; /* A zero host is all the device's own, and a zero port any free one. */
  const char* device;   /* The default is the worker's. Another joins the same poll. */
  /* Runs inside the poll, as a handler does. `cause` is SKUA_OK if an idle peer parted. For a
   * watched peer that is up, it is SKUA_ERROR_PEER_RESET if that is another process than before. */
  void (*peer_event)(void* user, skua_address peer, int up, skua_error cause);
  void* peer_event_user;
  /* As in skua::Shard of <skua/types.h>. A count of zero: the address is not shared. */
  uint64_t shard_index;
  uint64_t shard_count;
  /* In place of the device's key_file=. Peers may use any, and the first is used to connect. Give
   * both fields or neither: an empty list is an error, and does not mean clear text. */
  const skua_secret_key* keys;
  uint64_t key_count;
} skua_endpoint_options;

skua_error skua_endpoint_open(skua_worker* worker, const skua_endpoint_options* options,
                              skua_endpoint** endpoint, skua_reason* reason);

/* Polls the worker until what was sent is acknowledged, for at most the linger time. Operations
 * still open then complete with SKUA_ERROR_CANCELED. */
void skua_endpoint_close(skua_endpoint* endpoint);

/* The address to give to peers; see Endpoint::address in <skua/worker.h>. */
skua_address skua_endpoint_address(const skua_endpoint* endpoint);

/* The same value, but the route still decides where the endpoint's calls come from. */
skua_address skua_endpoint_local_address(const skua_endpoint* endpoint);

/* For an endpoint that has keys: replaces them, and no longer follows its device's file.
 * Connections whose key is not among them end, which runs `peer_event`, and those that this side
 * opened go over to the first. Called from a callback, it acts at the end of that poll. */
skua_error skua_endpoint_set_keys(skua_endpoint* endpoint, const skua_secret_key* keys,
                                  size_t count, skua_reason* reason);

/* The key of the present connection to `peer`. Zero if it has no key, or none is open. Inside
 * `peer_event` it is that of the event's connection, also if that has gone down. */
uint64_t skua_peer_key_id(const skua_endpoint* endpoint, skua_address peer);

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
  int64_t timeout_ns;  /* Ends it with SKUA_ERROR_DEADLINE, unless a message has matched. */
  uint64_t flags;
} skua_receive_options;

/* Until a message has matched it watches `source`, and ends if that fails or closes. */
#define SKUA_RECEIVE_ENDS_WITH_SOURCE 1U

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

/* Ends with SKUA_ERROR_CANCELED an unmatched receive, an unsent operation, or any call, group or
 * wait for room. SKUA_ERROR_NO_MESSAGE if there is none with this context. */
skua_error skua_cancel(skua_endpoint* endpoint, void* context);

/* For after SKUA_ERROR_AGAIN: completes when the peer's queue for this priority has room for many
 * more, as it also has once the peer has failed. */
skua_error skua_await_room(skua_endpoint* endpoint, skua_address peer, int64_t priority,
                           void* context);

/* Keeps a connection to `peer`, so that `peer_event` hears within this time, 1 ms at least, that it
 * has failed or is back. A pause of 0.4 of that time can fail it, for all operations. */
skua_error skua_watch(skua_endpoint* endpoint, skua_address peer, int64_t within_ns);
skua_error skua_unwatch(skua_endpoint* endpoint, skua_address peer);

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
  uint64_t key_id;  /* Of the key that the sender has shown that it has, or zero. */
} skua_message;

/* Runs inside the poll. It may start operations, and must not poll or close anything. */
typedef void (*skua_handler)(void* user, const skua_message* message);

/* A null handler removes the one that has this id. */
skua_error skua_set_handler(skua_endpoint* endpoint, uint8_t id, skua_handler handler, void* user);

/* A peer's requests of one priority run in the order sent, and so do its replies. A reply needs no
 * room in the queue of requests, and may be sent after the handler has returned. */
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

/* ---- Calls ---- */

typedef struct skua_call_options {
  size_t size;
  void* context;
  int64_t timeout_ns;
  int64_t priority; /* Of the answer too. */
} skua_call_options;

/* Runs the server's handler at most once, and completes with its answer in `answer`, or with why
 * there is none. These handlers are numbered apart from those of active messages. */
skua_error skua_call(skua_endpoint* endpoint, skua_address server, uint8_t handler,
                     const struct iovec* request, size_t count, void* answer, size_t capacity,
                     const skua_call_options* options);

/* It and the request die when the handler returns. The id does not. */
typedef struct skua_incoming_call {
  size_t size;
  uint64_t id; /* Never zero. */
  skua_address peer;
  const void* request;
  size_t length;
  uint64_t key_id; /* Of the key that the caller has shown that it has, or zero. */
} skua_incoming_call;

/* Runs inside the poll, as a skua_handler does. Each call must be answered or shed once, now or
 * later. */
typedef void (*skua_call_handler)(void* user, const skua_incoming_call* call);

/* The code of a call whose handler, in a C++ server, threw. */
#define SKUA_HANDLER_THREW UINT32_MAX

/* As in skua::ServeOptions of <skua/calls.h>. The handler never sees a call beyond either limit. */
typedef struct skua_serve_options {
  size_t size;
  uint64_t max_open;
  uint64_t max_request_bytes;
} skua_serve_options;

/* A null handler removes the one that has this id. */
skua_error skua_serve(skua_endpoint* endpoint, uint8_t id, skua_call_handler handler, void* user,
                      const skua_serve_options* options);

/* Each ends a call, and gives no completion. The answer is copied, and a `failure` other than zero
 * makes the outcome SKUA_ERROR_CALL_FAILED. skua_shed tells the caller that nothing was done.
 * SKUA_ERROR_PEER_RESET also ends the call: its caller has gone. SKUA_ERROR_NO_MESSAGE if it had
 * ended before. */
skua_error skua_answer(skua_endpoint* endpoint, uint64_t call, const struct iovec* answer,
                       size_t count, uint32_t failure);
skua_error skua_shed(skua_endpoint* endpoint, uint64_t call);

/* The nanoseconds until the caller's deadline, or a little more: INT64_MAX if it has none, and -1
 * if that has passed or the caller has gone. Never zero, so it can be a further call's timeout. */
int64_t skua_time_left(const skua_endpoint* endpoint, uint64_t call);

/* ---- Groups ---- */

#define SKUA_MAX_GROUP_MEMBERS 65536

typedef struct skua_group_options {
  size_t size;
  void* context;
  int64_t timeout_ns; /* For each member, also after a quorum. */
  int64_t priority;
  /* It completes as soon as this many members have succeeded, or cannot. Zero waits for the outcome
   * of each, and needs all to succeed. */
  uint64_t quorum;
  /* Null, or one byte for each member, which gets a skua_error. Skua's until the completion. */
  uint8_t* outcomes;
  /* The same for the answers of a call: each is a member's room, and its length becomes that of
   * what was placed. With none, the answers are dropped. */
  struct iovec* answers;
} skua_group_options;

/* A tagged send or a call to each of `peers`, by repeated unicast, with one completion. Its `data`
 * counts the members that have succeeded. The list is free at once. */
skua_error skua_send_to_group(skua_endpoint* endpoint, const skua_address* peers, size_t peer_count,
                              uint64_t tag, const struct iovec* buffers, size_t count,
                              const skua_group_options* options);
skua_error skua_call_group(skua_endpoint* endpoint, const skua_address* peers, size_t peer_count,
                           uint8_t handler, const struct iovec* request, size_t count,
                           const skua_group_options* options);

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

/* Zero while a DPDK link is down, as it often is just after it has opened. Poll, and ask again. */
int skua_datagram_has_carrier(const skua_datagram_endpoint* endpoint);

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
