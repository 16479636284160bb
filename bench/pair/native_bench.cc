// One end of a benchmark of calls, or of what they are compared with, through Skua's own API.

#include <string>
#include <type_traits>

#include "bench/pair/allocations.h"
#include "bench/pair/loops.h"
#include "bench/pair/native_wires.h"
#include "bench/pair/session.h"

namespace skua::bench {
namespace {

template <typename Wire>
class NativeBench {
 public:
  NativeBench(Session& session, const std::string& device)
      : session_(session),
        port_(device),
        wire_(port_, Opened(ResolveAddress(session.Exchange(port_.address().ToString()))),
              session.largest_size()) {}

  void Run() {
    session_.Run([this](const Trial& trial) { return RunTrial(trial); }, [this] { port_.Poll(); });
  }

 private:
  static constexpr Shape kStream = {Wire::kMostInFlight, 1, Wire::kMostInFlight};
  static constexpr bool kHasHandler = !std::is_same_v<Wire, TaggedEchoes>;

  Figures RunTrial(const Trial& trial) {
    if (trial.size != session_.largest_size() || trial.size > kInlinePayloadBytes) {
      Die("give all trials the same size, of at most 1 KiB");
    }
    if (trial.kind == "latency") return Echo(Shape::PingPong()).RoundTrips();
    if (trial.kind == "stream") return Echo(kStream).Throughput(trial.size);
    if (trial.kind == "allocations" && kHasHandler) return Allocations();
    Die("this --op has no trial called " + trial.kind);
  }

  Stopwatch Echo(Shape shape) {
    if (session_.is_client()) return Drive(wire_, shape, session_);
    if (kHasHandler) {
      // The barrier that follows serves the last few.
      while (session_.total() == UINT64_MAX) port_.Poll();
    } else {
      Answer(wire_, shape, session_);
    }
    return {{}, 0};
  }

  // Two like passes, of which the first lets every pool grow. The server works in the barrier.
  Figures Allocations() {
    if (CountAllocations() == 0) Die("allocations are not being counted");
    uint64_t ours = 0;
    uint64_t calls = 0;
    for (int pass = 0; pass < 2; ++pass) {
      const uint64_t before = CountAllocations();
      session_.Barrier([this] { port_.Poll(); });
      if (session_.is_client()) calls = CallAWhile(Wire::kMostInFlight) + CallAWhile(1);
      session_.Barrier([this] { port_.Poll(); });
      ours = CountAllocations() - before;
    }
    const double theirs = std::stod(session_.Exchange(std::to_string(ours)));
    return {{"client", static_cast<double>(ours)},
            {"server", theirs},
            {"thousand_calls", static_cast<double>(calls) / 1e3}};
  }

  // With no stopwatch, which would allocate. Returns the number of calls.
  uint64_t CallAWhile(size_t window) {
    constexpr uint64_t kLeastWindows = 64;
    const auto end = std::chrono::steady_clock::now() + session_.duration() / 2;
    uint64_t sent = 0;
    uint64_t answered = 0;
    for (bool running = true; running || answered < sent; answered += wire_.Poll()) {
      running = sent < kLeastWindows * window || std::chrono::steady_clock::now() < end;
      if (running) sent += wire_.Send(answered + window - sent);
    }
    return sent;
  }

  Session& session_;
  NativePort port_;
  Wire wire_;
};

int RunNativeBench(std::span<char* const> arguments) {
  apps::CommandLine line(
      "native-bench", "[OPTION...] latency|stream|allocations:SIZE...",
      "One end of a benchmark through Skua's own API. bench/compare starts both.",
      "  native-bench --role client --meet /tmp/meet --device memif:a --op call latency:64\n");
  std::string device;
  std::string operation = "call";
  line.Add("device", "DEVICE", "udp, unless told", apps::Into(device));
  line.Add("op", "NAME", "call (default), am or tagged", apps::Into(operation));
  Session session(line, arguments);
  if (operation == "call") {
    NativeBench<CallEchoes>(session, device).Run();
  } else if (operation == "am") {
    NativeBench<ActiveEchoes>(session, device).Run();
  } else if (operation == "tagged") {
    NativeBench<TaggedEchoes>(session, device).Run();
  } else {
    return line.Reject("--op is call, am or tagged");
  }
  return 0;
}

}  // namespace
}  // namespace skua::bench

int main(int count, char** words) {
  return skua::bench::RunNativeBench({words + 1, words + count});
}
