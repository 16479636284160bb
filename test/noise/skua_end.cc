// The real end of the tests against an independent peer. It takes commands on its standard input,
// and prints events, a line each. It closes its endpoint when the input ends.
//
//   send PEER TAG TEXT   gives "sent ERROR"
//   keys PATH            takes the keys of that file, and gives "keys ID"
//   key PEER             gives "key ID"
//   counters             gives "counters NAME=VALUE...", for those that are not zero
//
// The other events are "address ADDRESS", "received TAG ID TEXT", "up ID" and "down ERROR".

#include <poll.h>
#include <skua/keys.h>
#include <skua/worker.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <sstream>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"

namespace skua::test {
namespace {

void Must(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status.message() << '\n';
  std::_Exit(1);
}

void Must(Error error) {
  if (error != Error::kNone) Must(absl::InternalError(Describe(error)));
}

template <typename Value>
Value Must(absl::StatusOr<Value> value) {
  Must(value.status());
  return *std::move(value);
}

class SkuaEnd {
 public:
  // Only what the peer sends may end a connection or a close, however slow the machine is.
  SkuaEnd(const std::string& device, const std::string& address)
      : worker_(Must(Worker::Open({.device = device,
                                   .settings = {.peer_timeout = std::chrono::minutes(5),
                                                .linger = std::chrono::minutes(5)}}))),
        endpoint_(Must(worker_.OpenEndpoint({.address = Must(ResolveAddress(address))}))) {
    endpoint_.SetPeerHook([](const PeerEvent& event) {
      if (event.up) {
        absl::PrintF("up %016x\n", event.key);
      } else {
        absl::PrintF("down %d\n", static_cast<int>(event.cause));
      }
    });
    Receive();
    absl::PrintF("address %s\n", endpoint_.address().ToString());
  }

  void Run() {
    for (bool open = true; open;) {
      worker_.Poll();
      Completion completion;
      while (worker_.TakeCompletions({&completion, 1}) == 1) Report(completion);
      const auto pause = std::chrono::ceil<std::chrono::milliseconds>(
          std::min<std::chrono::nanoseconds>(worker_.PrepareSleep(), std::chrono::seconds(1)));
      std::array<pollfd, 2> waits = {{{STDIN_FILENO, POLLIN}, {worker_.descriptor(), POLLIN}}};
      poll(waits.data(), waits.size(), static_cast<int>(pause.count()));
      if (waits[0].revents != 0) open = ObeyLine();
    }
  }

 private:
  void Receive() {
    const iovec room = {incoming_.data(), incoming_.size()};
    Must(endpoint_.ReceiveTagged(0, {&room, 1}, {.ignore = UINT64_MAX}));
  }

  void Report(const Completion& completion) {
    if (completion.operation == Operation::kSend) {
      absl::PrintF("sent %d\n", static_cast<int>(completion.error));
      return;
    }
    Must(completion.error);
    absl::PrintF("received %d %016x %s\n", completion.tag, worker_.KeyOf(completion),
                 std::string(incoming_.data(), completion.length));
    Receive();
  }

  // It reads no further than the line, since poll cannot see into a buffer.
  bool ObeyLine() {
    std::string line;
    for (char letter = 0; letter != '\n'; line += letter) {
      if (read(STDIN_FILENO, &letter, 1) != 1) return false;
    }
    std::string command;
    std::string operand;
    uint64_t tag = 0;
    std::string text;
    std::istringstream(line) >> command >> operand >> tag >> text;
    if (command == "send") {
      const iovec payload = {text.data(), text.size()};
      Must(endpoint_.SendTagged(Must(ResolveAddress(operand)), tag, {&payload, 1},
                                {.inject = true}));
    } else if (command == "keys") {
      const std::vector<SecretKey> keys = Must(ReadKeyFile(operand));
      Must(endpoint_.SetKeys(keys));
      worker_.Poll();
      absl::PrintF("keys %016x\n", IdOf(keys.front()));
    } else if (command == "key") {
      absl::PrintF("key %016x\n", endpoint_.KeyOf(Must(ResolveAddress(operand))));
    } else if (command == "counters") {
      PrintCounters();
    } else {
      Must(absl::InvalidArgumentError("no such command: " + line));
    }
    return true;
  }

  void PrintCounters() const {
    absl::PrintF("counters");
    for (const Reading& reading : worker_.Statistics()) {
      if (reading.value != 0) absl::PrintF(" %s=%d", std::string(reading.name), reading.value);
    }
    absl::PrintF("\n");
  }

  std::array<char, 4096> incoming_ = {};
  Worker worker_;
  Endpoint endpoint_;
};

}  // namespace
}  // namespace skua::test

int main(int count, char** words) {
  if (count != 3) {
    std::cerr << "Usage: noise_skua_end DEVICE HOST:PORT\n";
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  skua::test::SkuaEnd(words[1], words[2]).Run();
}
