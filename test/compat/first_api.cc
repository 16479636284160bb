// Makes the calls of the first release's C++ API whose structs have grown since. It is built with
// that release's headers and with today's, and both builds run on today's library.

// A program may declare them before it includes them.
namespace skua {
struct Settings;
struct SendOptions;
struct ReceiveOptions;
struct WorkerOptions;
struct EndpointOptions;
struct WorkerReport;
}  // namespace skua

#include <skua/inspect.h>
#include <skua/launcher.h>
#include <skua/worker.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <new>

namespace {

void Require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "%s has changed\n", what);
  std::_Exit(1);
}

// A value between bytes that the library must neither write nor take for fields.
template <typename T>
class Fenced {
 public:
  template <typename Make>
  explicit Fenced(Make make) {
    bytes_.fill(kFence);
    value_ = new (bytes_.data()) T(make());
  }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced() {
    Require(std::all_of(bytes_.begin() + sizeof(T), bytes_.end(),
                        [](unsigned char each) { return each == kFence; }),
            "the size of a result");
    value_->~T();
  }

  const T& operator*() const { return *value_; }

 private:
  static constexpr unsigned char kFence = 0x5a;

  alignas(T) std::array<unsigned char, sizeof(T) + 256> bytes_;
  T* value_;
};

template <typename Make>
Fenced(Make make) -> Fenced<decltype(make())>;

skua::Completion Next(skua::Worker& worker) {
  skua::Completion next;
  while (worker.TakeCompletions({&next, 1}) == 0) worker.Poll();
  Require(next.error == skua::Error::kNone, "a completion");
  return next;
}

absl::Status Converse(const skua::Lcore& core) {
  using skua::Error;
  skua::Worker& worker = core.worker;
  const Fenced place([] { return skua::EndpointOptions{}; });
  const Fenced send([] { return skua::SendOptions{}; });
  const Fenced receive([] { return skua::ReceiveOptions{}; });
  skua::Endpoint near = *worker.OpenEndpoint(*place);
  skua::Endpoint far = *worker.OpenEndpoint(*place);
  uint64_t word = 41;
  uint64_t memory = 0;
  const iovec from = {&word, sizeof word};
  const iovec to = {&memory, sizeof memory};

  Require(near.SendTagged(far.address(), 7, {&from, 1}, *send) == Error::kNone, "SendTagged");
  Next(worker);
  Require(far.Peek(7, *receive).has_value(), "Peek");
  Require(far.ReceiveTagged(7, {&to, 1}, *receive) == Error::kNone, "ReceiveTagged");
  Require(Next(worker).tag == 7 && memory == word, "a message");

  const skua::Region region =
      *worker.Register(std::as_writable_bytes(std::span(&memory, 1)), {true, true});
  const skua::Atomic sum = {.operands = std::as_bytes(std::span(&word, 1))};
  Require(near.Apply(far.address(), {region.key(), 0}, sum, *send) == Error::kNone, "Apply");
  Next(worker);
  Require(near.Read(far.address(), {region.key(), 0}, {&from, 1}, *send) == Error::kNone, "Read");
  Next(worker);
  Require(word == 82, "remote access");

  const Fenced report([&] { return worker.Report(); });
  Require((*report).peers.size() == 2 && !(*report).peers.back().readings.empty(), "Report");
  const Fenced reports(
      [] { return skua::Inspect(getpid(), {.timeout = std::chrono::milliseconds(1)}); });
  Require((*reports).ok() && (*reports)->front().device == "udp:lo", "Inspect");
  return absl::OkStatus();
}

}  // namespace

int main() {
  const Fenced device([] { return skua::ProbeDevice("udp:lo"); });
  Require((*device).ok() && (*device)->max_datagram_bytes >= 1200, "ProbeDevice");
  const Fenced options([] { return skua::WorkerOptions{.device = "udp:lo"}; });
  Require(skua::Launch(*options, "", Converse).ok(), "Launch");
  std::puts("nothing has changed");
}
