// One worker and its endpoint, through <skua/worker.h>. Any failure ends the benchmark.

#ifndef SKUA_BENCH_PAIR_NATIVE_PORT_H_
#define SKUA_BENCH_PAIR_NATIVE_PORT_H_

#include <skua/worker.h>

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "bench/pair/session.h"

namespace skua::bench {

// False if the operation must be tried again after a poll.
inline bool Started(Error error) {
  if (error != Error::kNone && error != Error::kAgain) Die(Describe(error));
  return error == Error::kNone;
}

// For an operation that always has room.
inline void MustStart(Error error) {
  if (error != Error::kNone) Die(Describe(error));
}

template <typename Value>
Value Opened(absl::StatusOr<Value> value) {
  if (!value.ok()) Die(std::string(value.status().message()));
  return *std::move(value);
}

class NativePort {
 public:
  // Nobody polls the other end while this one closes, so there is nothing to linger for.
  explicit NativePort(const std::string& device)
      : worker_(Opened(Worker::Open({.device = device, .settings = {.linger = {}}}))),
        endpoint_(Opened(worker_.OpenEndpoint())),
        address_(endpoint_.address()) {}

  Endpoint& endpoint() { return endpoint_; }
  Address address() const { return address_; }

  uint64_t Counter(std::string_view name) const {
    for (const Reading& reading : worker_.Statistics()) {
      if (reading.name == name) return reading.value;
    }
    Die("no counter is called " + std::string(name));
  }

  // How many operations have completed.
  size_t Poll() {
    worker_.Poll();
    const size_t count = worker_.TakeCompletions(completions_);
    for (const Completion& completion : std::span(completions_).first(count)) {
      if (completion.error != Error::kNone) Die(worker_.Explain(completion.peer, completion.error));
    }
    return count;
  }

 private:
  Worker worker_;
  Endpoint endpoint_;
  Address address_;
  std::array<Completion, 256> completions_;
};

}  // namespace skua::bench

#endif  // SKUA_BENCH_PAIR_NATIVE_PORT_H_
