// A service that adds up numbers, and a client of it, on active messages.
//
// A short list reaches the handler in the receive buffer. A long one arrives header first, and the
// service pulls it into memory of its choice. One worker runs both sides here; nothing else changes
// when they are two processes.
//
//   c++ -std=c++20 active_messages.cc $(pkg-config --cflags --libs skua) && ./a.out [DEVICE]

#include <skua/worker.h>

#include <cstdlib>
#include <iostream>
#include <memory>
#include <numeric>
#include <optional>
#include <vector>

namespace {

constexpr uint8_t kAdd = 1;     // The service's handler. Its payload is the bytes to add up.
constexpr uint8_t kAnswer = 2;  // The client's handler. Its argument is their sum.

void Check(skua::Error error) {
  if (error == skua::Error::kNone) return;
  std::cerr << skua::Describe(error) << '\n';
  std::exit(EXIT_FAILURE);
}

template <typename Value>
Value Take(absl::StatusOr<Value> result) {
  if (result.ok()) return *std::move(result);
  std::cerr << result.status().message() << '\n';
  std::exit(EXIT_FAILURE);
}

void Answer(skua::Endpoint& service, skua::Requester to, std::span<const std::byte> bytes) {
  uint64_t sum = 0;
  for (const std::byte byte : bytes) sum += static_cast<uint64_t>(byte);
  Check(service.Reply(to, kAnswer, {&sum, 1}, {}, {.quiet = true}));
}

// A request whose payload is on its way. The pull's context owns it.
struct Fetch {
  skua::Requester from;
  std::vector<std::byte> bytes;
};

void OnAdd(skua::Endpoint& service, const skua::ActiveMessage& message) {
  if (message.pending == 0) return Answer(service, message.from, message.payload);
  auto* fetch = new Fetch{message.from, std::vector<std::byte>(message.length)};
  const iovec buffer = {fetch->bytes.data(), fetch->bytes.size()};
  Check(service.Pull(message.pending, {&buffer, 1}, fetch));
}

}  // namespace

int main(int argc, char** argv) {
  skua::Worker worker = Take(skua::Worker::Open({.device = argc > 1 ? argv[1] : "udp:lo"}));
  skua::Endpoint service = Take(worker.OpenEndpoint());
  skua::Endpoint client = Take(worker.OpenEndpoint());

  std::optional<uint64_t> sum;
  service.SetHandler(kAdd, [&](const skua::ActiveMessage& message) { OnAdd(service, message); });
  client.SetHandler(kAnswer, [&](const auto& message) { sum = message.arguments[0]; });

  for (const size_t count : {100, 1'000'000}) {
    std::vector<uint8_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    const iovec payload = {numbers.data(), numbers.size()};
    Check(client.Request(service.address(), kAdd, {}, {&payload, 1}));

    // The numbers belong to Skua until the request has completed.
    sum.reset();
    for (bool sent = false; !sent || !sum;) {
      if (worker.Poll() == 0) worker.Sleep(std::chrono::milliseconds(10));
      for (skua::Completion done; worker.TakeCompletions({&done, 1}) != 0;) {
        if (done.error != skua::Error::kNone) {
          std::cerr << worker.Explain(done.peer, done.error) << '\n';
          return EXIT_FAILURE;
        }
        if (done.operation == skua::Operation::kPull) {
          const std::unique_ptr<Fetch> fetch(static_cast<Fetch*>(done.context));
          Answer(service, fetch->from, fetch->bytes);
        } else {
          sent = true;
        }
      }
    }
    std::cout << count << " numbers add up to " << *sum << '\n';
    if (sum != std::accumulate(numbers.begin(), numbers.end(), uint64_t{0})) return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
