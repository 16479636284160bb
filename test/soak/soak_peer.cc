// One process of the soak test. It streams messages to its peers and checks what they stream to it,
// sleeping whenever it can, until it is killed. It exits only on finding a fault.
//
// Usage: soak_peer DEVICE OWN_ADDRESS PEER_ADDRESS...
//
// A message's tag holds its sender's run and its serial number, and these decide its size and
// content. Serial numbers must rise by one, except across a failure that was reported. Beside
// them go calls of every priority, whose answers repeat their requests.

#include <skua/worker.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <random>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using skua::Error;

constexpr size_t kLargestBytes = size_t{256} << 10U;
constexpr size_t kSends = 32;  // To each peer.
constexpr size_t kReceives = 8;
constexpr uint8_t kEcho = 1;
constexpr auto kBurstInterval = std::chrono::milliseconds(20);

[[noreturn]] void Fail(const std::string& what) {
  std::fprintf(stderr, "FAULT: %s\n", what.c_str());
  std::exit(1);
}

template <typename T>
T Unwrap(absl::StatusOr<T> result) {
  if (!result.ok()) Fail(result.status().ToString());
  return *std::move(result);
}

// Fills `words` and returns the message's size.
size_t Compose(uint64_t tag, std::vector<uint64_t>& words) {
  const uint64_t hash = tag * 0x9e3779b97f4a7c15U >> 16U;
  const size_t size = hash % (tag % 61 == 0 ? kLargestBytes : tag % 7 == 0 ? 20'000 : 500);
  for (size_t i = 0; i <= size / sizeof(uint64_t); ++i) words[i] = hash * (i + 1);
  return size;
}

struct Slot {
  std::vector<uint64_t> words = std::vector<uint64_t>(kLargestBytes / sizeof(uint64_t));
  bool open = false;
  bool is_call = false;
  skua::Completion completion;
};

// The traffic with one peer, in both directions.
class Stream {
 public:
  Stream(skua::Endpoint& endpoint, skua::Address peer)
      : endpoint_(endpoint), peer_(peer), next_tag_(uint64_t{std::random_device()()} << 32U) {
    for (Slot& slot : receives_) Post(slot);
  }

  void SendBurst() {
    for (size_t i = 0; i < kSends / 2 && !sends_[next_tag_ % kSends].open; ++i, ++next_tag_) {
      Slot& slot = sends_[next_tag_ % kSends];
      const iovec buffer = {slot.words.data(), Compose(next_tag_, slot.words)};
      Start(slot, endpoint_.SendTagged(peer_, next_tag_, {&buffer, 1}, {.context = &slot}));
    }
  }

  // Returns how many calls had been answered.
  uint64_t RenewCalls() {
    uint64_t answered = 0;
    for (int priority = -1; Call & call : calls_) {
      const skua::CallOptions options = {&call.answer, std::chrono::seconds(5),
                                         skua::Priority(priority++)};
      if (call.answer.open) continue;
      if (call.answer.is_call && call.answer.completion.error == Error::kNone) {
        if (call.answer.completion.length != call.bytes ||
            std::memcmp(call.answer.words.data(), call.request.words.data(), call.bytes) != 0) {
          Fail("a wrong answer from " + peer_.ToString());
        }
        ++answered;
      }
      call.answer.is_call = true;
      call.bytes = Compose(++calls_made_, call.request.words);
      const iovec request = {call.request.words.data(), call.bytes};
      Start(call.answer,
            endpoint_.Call(peer_, kEcho, {&request, 1},
                           std::as_writable_bytes(std::span(call.answer.words)), options));
    }
    return answered;
  }

  // Receives were matched in the order posted, though they may end in another. Returns how many
  // messages it checked.
  uint64_t CheckReceives() {
    uint64_t checked = 0;
    for (; !receives_[oldest_].open; oldest_ = (oldest_ + 1) % kReceives) {
      Slot& slot = receives_[oldest_];
      if (slot.completion.error == Error::kNone) {
        Check(slot);
        ++checked;
      } else {
        ++gaps_allowed_;
      }
      Post(slot);
    }
    return checked;
  }

  void OnDown() { ++gaps_allowed_; }

 private:
  struct Call {
    Slot request;
    Slot answer;
    size_t bytes = 0;
  };

  static void Start(Slot& slot, Error result) {
    if (result != Error::kNone) Fail(skua::Describe(result));
    slot.open = true;
  }

  void Post(Slot& slot) {
    const iovec buffer = {slot.words.data(), kLargestBytes};
    Start(slot, endpoint_.ReceiveTagged(0, {&buffer, 1},
                                        {.context = &slot, .source = peer_, .ignore = UINT64_MAX}));
  }

  void Check(const Slot& slot) {
    const uint64_t tag = slot.completion.tag;
    const size_t size = Compose(tag, expected_.words);
    if (slot.completion.length != size ||
        std::memcmp(slot.words.data(), expected_.words.data(), size) != 0) {
      Fail("a corrupt message from " + peer_.ToString());
    }
    if (tag >> 32U != last_tag_ >> 32U) {
      gaps_allowed_ = 0;
    } else if (tag <= last_tag_) {
      Fail("a repeated or overtaken message from " + peer_.ToString());
    } else if (tag != last_tag_ + 1 && gaps_allowed_-- == 0) {
      Fail("a message from " + peer_.ToString() + " was lost in silence");
    }
    last_tag_ = tag;
  }

  skua::Endpoint& endpoint_;
  const skua::Address peer_;
  uint64_t next_tag_;
  uint64_t last_tag_ = 0;
  uint64_t gaps_allowed_ = 0;
  size_t oldest_ = 0;
  std::array<Slot, kSends> sends_;
  std::array<Slot, kReceives> receives_;
  Slot expected_;
  std::array<Call, 4> calls_;
  uint64_t calls_made_ = 0;
};

// Returns how many operations had failed.
uint64_t TakeCompletions(skua::Worker& worker) {
  uint64_t failures = 0;
  for (skua::Completion completion; worker.TakeCompletions({&completion, 1}) != 0;) {
    Slot& slot = *static_cast<Slot*>(completion.context);
    if (!slot.open) Fail("an operation ended twice");
    slot.open = false;
    slot.completion = completion;
    if (completion.error == Error::kNone) continue;
    const bool is_of_peer =
        completion.error == Error::kPeerReset || completion.error == Error::kPeerTimeout;
    const bool is_of_call =
        completion.error == Error::kPeerTooOld || completion.error == Error::kDeadline;
    if (!is_of_peer && !(slot.is_call && is_of_call)) Fail(skua::Describe(completion.error));
    failures += is_of_peer ? 1 : 0;
  }
  return failures;
}

void PrintProgress(const skua::Worker& worker, uint64_t checked, uint64_t answered,
                   uint64_t failed) {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  uint64_t resent = 0;
  for (const skua::Reading& statistic : worker.Statistics()) {
    if (statistic.name == "packets_resent") resent = statistic.value;
  }
  std::printf("checked %lu answered %lu failed %lu resent %lu resident_kib %zu\n", checked,
              answered, failed, resent, pages * static_cast<size_t>(getpagesize()) / 1024);
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) Fail("usage: soak_peer DEVICE OWN_ADDRESS PEER_ADDRESS...");
  skua::Worker worker = Unwrap(skua::Worker::Open({.device = argv[1]}));
  skua::Endpoint endpoint =
      Unwrap(worker.OpenEndpoint({.address = Unwrap(skua::ResolveAddress(argv[2]))}));
  std::map<uint64_t, Stream> streams;
  for (int i = 3; i < argc; ++i) {
    const skua::Address peer = Unwrap(skua::ResolveAddress(argv[i]));
    streams.try_emplace(peer.key(), endpoint, peer);
  }
  endpoint.SetPeerHook([&](const skua::PeerEvent& event) {
    if (!event.up) streams.at(event.peer.key()).OnDown();
  });

  endpoint.Serve(kEcho, [&](const skua::IncomingCall& call) {
    const iovec answer = {const_cast<std::byte*>(call.request.data()), call.request.size()};
    const Error result = endpoint.Answer(call.id, {&answer, 1});
    if (result != Error::kNone && result != Error::kPeerReset) Fail(skua::Describe(result));
  });

  uint64_t checked = 0;
  uint64_t answered = 0;
  uint64_t failed = 0;
  for (uint64_t burst = 1;; ++burst) {
    for (auto& [key, stream] : streams) {
      stream.SendBurst();
      answered += stream.RenewCalls();
    }
    for (const auto end = Clock::now() + kBurstInterval; Clock::now() < end;) {
      if (worker.Poll() == 0) worker.Sleep(end - Clock::now());
      failed += TakeCompletions(worker);
      for (auto& [key, stream] : streams) checked += stream.CheckReceives();
    }
    if (burst % 10 == 0) PrintProgress(worker, checked, answered, failed);
  }
}
