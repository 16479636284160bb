// A cluster whose operations are watched. Every protocol test runs in one.
//
// The lab fails the test if an operation ends twice or never, if a buffer is written outside its
// bounds or after its operation ended, or if anything is still held when the lab is destroyed. A
// send buffer is overwritten as soon as its operation ends, so a late read arrives as corruption.

#ifndef SKUA_CORE_LAB_H_
#define SKUA_CORE_LAB_H_

#include <gtest/gtest.h>
#include <skua/types.h>

#include <chrono>
#include <deque>
#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "cluster/cluster.h"
#include "core/scattered_buffer.h"

namespace skua {

inline void PrintTo(Error error, std::ostream* out) { *out << Describe(error); }
inline void PrintTo(Address address, std::ostream* out) { *out << address.ToString(); }

}  // namespace skua

namespace skua::test {

using base::Count;
using std::chrono_literals::operator""us;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;

// One operation. Its address is the context.
struct Transfer {
  bool ok() const { return ended && error() == Error::kNone; }
  Error error() const { return completion.error; }

  ScatteredBuffer buffer;
  Content content;        // What was sent, or what had been placed when it ended.
  Completion completion;  // Holds the error of a refused call, too.
  std::function<void(Transfer&)> on_end;

  // The completions of a multi-receive buffer that carried a message.
  std::vector<std::pair<Completion, Content>> parts;

  base::Time ended_at;
  bool ended = false;
  bool refused = false;
  bool incoming = false;
  bool multi = false;
};

// How to start an outgoing operation. See message::Request.
struct How {
  std::optional<uint64_t> tag;
  std::optional<uint64_t> data;
  size_t segments = 1;
  uint32_t channel = 0;
  Priority priority = Priority::kNormal;
  message::Level level = message::Level::kTransmit;
  bool inject = false;
  bool quiet = false;
  bool more = false;
  bool fence = false;
  bool after_writes = false;
  bool bound = false;
  message::CompletionTarget* target = nullptr;  // The node's own, unless given.
};

// What a receive matches.
struct Match {
  message::Pattern pattern() const { return {tag.value_or(0), ignore, source, tag.has_value()}; }

  std::optional<uint64_t> tag;
  uint64_t ignore = 0;
  Address source;
  size_t segments = 1;
  size_t multi_min_bytes = 0;
};

// Registered memory that outlives its region.
struct Window {
  RemoteAddress at(uint64_t offset) const { return {key, offset}; }

  Content memory;
  uint64_t key = 0;
  message::Region* region = nullptr;
};

class Lab : public Cluster {
 public:
  explicit Lab(uint64_t seed = 1, const sim::Conditions& conditions = {});
  ~Lab();

  Node& Add(const NodeOptions& options = {});

  Transfer& Send(Node& from, Address to, size_t size, const How& how = {});
  Transfer& Send(Node& from, Node& to, size_t size, const How& how = {}) {
    return Send(from, to.address(), size, how);
  }
  Transfer& Receive(Node& node, size_t size, const Match& match = {});

  // Hides a stored message, if there is one. Then TakeClaimed receives it.
  Transfer* Claim(Node& node, const Match& match);
  void TakeClaimed(Node& node, Transfer& claim, size_t size);
  std::optional<Completion> DiscardClaimed(Node& node, Transfer& claim);

  Window& Register(Node& node, size_t size, Access access = {.read = true, .write = true});
  static void Revoke(Node& node, Window& window);
  Transfer& Write(Node& from, Node& to, RemoteAddress at, size_t size, const How& how = {});
  Transfer& Read(Node& from, Node& to, RemoteAddress at, size_t size, const How& how = {});

  struct Atomic {
    AtomicOp op = AtomicOp::kSum;
    AtomicType type = AtomicType::kUint64;
    base::Bytes operands;
    base::Bytes compare;
    bool fetch = true;
  };
  Transfer& Apply(Node& from, Node& to, RemoteAddress at, const Atomic& atomic,
                  const How& how = {});

  Transfer& SendActive(Node& from, Address to, const message::ActiveRequest& active, size_t size,
                       const How& how = {});
  Transfer& Pull(Node& node, uint64_t pending, size_t size);

  // For a quiet operation that is known to have succeeded.
  void EndQuietly(Transfer& transfer);

  // Runs until the operation has ended, and returns how. kAgain if it never does.
  Error Await(const Transfer& transfer);

  // Runs until no operation is open.
  [[nodiscard]] bool AwaitAll() {
    return RunUntil([this] { return open_ == 0; });
  }

  // Sends one message, and tells whether it arrived intact and both sides saw it succeed.
  testing::AssertionResult Exchange(Node& from, Node& to, size_t size = 64);

  // Exchanges messages both ways, and waits until the network is silent.
  void Connect(Node& one, Node& other);

  size_t open() const { return open_; }

  // Describes what each engine holds, for a failure message.
  std::string Holdings();

  // Takes the completions that belong to no operation: those of remote writes.
  std::function<void(Node&, const Completion&)> on_remote_write;

 private:
  Transfer& Incoming(size_t size, size_t segments);
  Transfer& Outgoing(size_t size, size_t segments);
  static message::Request MakeRequest(Node& from, Address to, Transfer& transfer, const How& how);
  Transfer& Started(Node& node, Transfer& transfer, Error result, bool copied = false);
  void OnCompletion(Node& node, const Completion& completion);
  void End(Transfer& transfer, const Completion& completion);
  void ExpectSettled();

  testing::ScopedTrace trace_;
  std::deque<Transfer> transfers_;
  std::deque<Window> windows_;
  size_t open_ = 0;
};

// Whether both succeeded, and the receive holds what was sent.
testing::AssertionResult Delivered(const Transfer& sent, const Transfer& received);

// Loss, duplication, reordering and corruption, each with this probability.
inline sim::Conditions Faults(double probability) {
  return {.loss = probability,
          .duplication = probability,
          .reordering = probability,
          .corruption = probability};
}

}  // namespace skua::test

#endif  // SKUA_CORE_LAB_H_
