// mixed-run TRIGGER: waits until the file TRIGGER exists, then sends every kind of packet and
// record, and the common notices, over loopback, and ends. It is there to be captured.

#include <skua/worker.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <optional>
#include <vector>

namespace skua {
namespace {

using namespace std::chrono_literals;

// One worker has both ends, so that closing one end also polls the other.
class MixedRun {
 public:
  void AwaitTrigger(const char* path) {
    std::cout << "ready\n" << std::flush;
    PollUntil([&] { return access(path, F_OK) == 0; });
  }

  void Messages() {
    for (const size_t size : {0, 64, 20000, 300000}) {
      Start(server_.ReceiveTagged(0xabc, Part(target_, size)));
      Start(client_->SendTagged(peer_, 0xabc, Part(source_, size), {.data = 7}));
      Expect(2);
    }
    server_.SetHandler(1, [&](const ActiveMessage& message) {
      Start(server_.Reply(message.from, 2, message.arguments, {}));
    });
    client_->SetHandler(2, [](const ActiveMessage&) {});
    Start(client_->Request(peer_, 1, std::array<uint64_t, 2>{5, 6}, Part(source_, 10)));
    Expect(2);
    Start(client_->Request(peer_, 99, {}, {}));
    Expect(1, Error::kUnknownHandler);
  }

  void RemoteAccess() {
    std::optional<Region> region = worker_.Register(target_, {true, true}).value();
    const RemoteAddress start{region->key(), 0};
    for (const size_t size : {100, 200000}) {
      Start(client_->Write(peer_, start, Part(source_, size)));
      Start(client_->Read(peer_, start, Part(source_, size)));
      Expect(2);
    }
    std::array<std::byte, 8> operand{};
    std::array<std::byte, 8> old{};
    Start(client_->Apply(peer_, start, {.operands = operand, .result = old}));
    Expect(1);

    const uint64_t reads = Counted(worker_, "remote_reads");
    Start(client_->Read(peer_, start, Part(source_, source_.size())));
    PollUntil([&] { return Counted(worker_, "remote_reads") > reads; });
    region.reset();
    Expect(1, Error::kRevoked);
  }

  void Endings() {
    PollUntil([&] { return Counted(worker_, "peers_parted") != 0; });

    full_ = Worker::Open({.device = "udp:lo", .settings = {.linger = 0ms, .max_peers = 1}}).value();
    const Endpoint door = full_->OpenEndpoint().value();
    Start(client_->Send(door.address(), {}));
    Expect(1);
    Start(server_.Send(door.address(), {}));
    Expect(1, Error::kTooManyPeers);
    client_.reset();
  }

 private:
  static void Check(bool condition, const char* what) {
    if (condition) return;
    std::cerr << "mixed-run: " << what << '\n';
    std::_Exit(1);
  }

  static void Start(Error error) { Check(error == Error::kNone, Describe(error)); }

  static uint64_t Counted(const Worker& worker, std::string_view name) {
    for (const Reading& reading : worker.Report(0).readings) {
      if (reading.name == name) return reading.value;
    }
    return 0;
  }

  Buffers Part(std::vector<std::byte>& memory, size_t size) {
    vector_ = {memory.data(), size};
    return {&vector_, 1};
  }

  void PollUntil(const std::function<bool()>& done) {
    for (const auto deadline = std::chrono::steady_clock::now() + 60s; !done();) {
      Check(std::chrono::steady_clock::now() < deadline, "timed out");
      if (worker_.Poll() + (full_ ? full_->Poll() : 0) == 0) worker_.Sleep(1ms);
    }
  }

  void Expect(int count, Error error = Error::kNone) {
    for (Completion completion; count > 0; --count) {
      PollUntil([&] { return worker_.TakeCompletions({&completion, 1}) == 1; });
      Check(completion.error == error, Describe(completion.error));
    }
  }

  std::vector<std::byte> source_ = std::vector<std::byte>(4 << 20);
  std::vector<std::byte> target_ = source_;
  iovec vector_{};
  Worker worker_ =
      Worker::Open({.device = "udp:lo", .settings = {.idle_timeout = 100ms, .linger = 50ms}})
          .value();
  std::optional<Worker> full_;
  // Wireshark takes this port for another protocol's.
  Endpoint server_ = worker_.OpenEndpoint({.address = Address::FromIpv4(0, 7000)}).value();
  std::optional<Endpoint> client_ = worker_.OpenEndpoint().value();
  const Address peer_ = server_.address();
};

}  // namespace
}  // namespace skua

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  skua::MixedRun run;
  run.AwaitTrigger(argv[1]);
  run.Messages();
  run.RemoteAccess();
  run.Endings();
}
