// One end of a stream of messages between keyed peers, while the client floods the server with
// handshakes. The server posts a receive and takes a completion for each message, and the client
// only injects it, so the server's core is the busier one.

#include <skua/keys.h>

#include <chrono>
#include <map>
#include <string>

#include "bench/pair/flood.h"
#include "bench/pair/loops.h"
#include "bench/pair/native_wires.h"
#include "bench/pair/session.h"
#include "common/units.h"

namespace skua::bench {
namespace {

// The flood begins with the first answer, so it meets an established connection. It ends with the
// measurement.
class FloodingWire {
 public:
  FloodingWire(TaggedEchoes& wire, Flood& flood, Session& session)
      : wire_(wire), flood_(flood), session_(session) {}

  size_t Send(size_t count) { return wire_.Send(count); }
  void Expect() { wire_.Expect(); }
  size_t Poll() {
    if (is_established_ && session_.total() == UINT64_MAX) flood_.Pump();
    const size_t arrivals = wire_.Poll();
    is_established_ |= arrivals > 0;
    return arrivals;
  }

 private:
  TaggedEchoes& wire_;
  Flood& flood_;
  Session& session_;
  bool is_established_ = false;
};

class FloodBench {
 public:
  FloodBench(Session& session, const std::string& device, const std::string& key_file,
             const FloodOptions& options)
      : session_(session),
        options_(options),
        key_(Opened(ReadKeyFile(key_file)).front()),
        port_(device + ",key_file=" + key_file),
        peer_(Opened(ResolveAddress(session.Exchange(port_.address().ToString())))) {
    if (peer_.is_ipv6()) Die("the flood needs IPv4");
  }

  void Run() {
    session_.Run([this](const Trial& trial) { return RunTrial(trial); }, [this] { port_.Poll(); });
  }

 private:
  static constexpr size_t kWindow = TaggedEchoes::kMostInFlight;

  Figures RunTrial(const Trial& trial) {
    if (trial.kind != "stream" || trial.size > kInlinePayloadBytes) Die("cannot run " + trial.name);
    TaggedEchoes wire(port_, peer_, trial.size);
    return session_.is_client() ? RunClient(wire, trial.size) : RunServer(wire);
  }

  Figures RunClient(TaggedEchoes& wire, size_t size) {
    Flood flood(options_, peer_, key_, session_.duration() * 3 / 2 + std::chrono::seconds(1));
    session_.Barrier([this] { port_.Poll(); });
    FloodingWire flooding(wire, flood, session_);
    Figures figures = Drive(flooding, Shape::Stream(kWindow), session_).Throughput(size);
    for (const auto& figure : flood.Report()) figures.push_back(figure);
    session_.Barrier([this] { port_.Poll(); });
    figures.emplace_back("agreements_per_s", std::stod(session_.Exchange("")));
    return figures;
  }

  Figures RunServer(TaggedEchoes& wire) {
    session_.Barrier([this] { port_.Poll(); });
    const auto start = std::chrono::steady_clock::now();
    Answer(wire, Shape::Stream(kWindow), session_);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    const uint64_t floods = port_.Counter("key_agreements") - 1;  // One is the pair's own.
    if ((floods > 0) != (options_.kind == FloodKind::kRightKey)) {
      Die("the flood made the server agree on " + std::to_string(floods) + " keys");
    }
    // The last answer may still be held back, or be lost.
    session_.Barrier([this] { port_.Poll(); });
    session_.Exchange(std::to_string(static_cast<double>(floods) / time.count()));
    return {};
  }

  Session& session_;
  const FloodOptions options_;
  const SecretKey key_;
  NativePort port_;
  const Address peer_;
};

int RunFloodBench(std::span<char* const> arguments) {
  apps::CommandLine line(
      "flood-bench", "[OPTION...] stream:SIZE",
      "One end of a keyed stream beside a flood of handshakes. bench/compare starts both.",
      "  flood-bench --role client --meet /tmp/meet --key-file key --flood right-key stream:64\n");
  const std::map<std::string, FloodKind> kinds = {{"none", FloodKind::kNone},
                                                  {"no-key", FloodKind::kNoKey},
                                                  {"wrong-key", FloodKind::kWrongKey},
                                                  {"forged", FloodKind::kForged},
                                                  {"right-key", FloodKind::kRightKey}};
  std::string device = "udp:lo";
  std::string key_file;
  std::string kind = "none";
  FloodOptions options;
  line.Add("device", "DEVICE", "Of the kind udp (udp:lo)", apps::Into(device));
  line.Add("key-file", "PATH", "The same for both ends", apps::Into(key_file));
  line.Add("flood", "KIND", "none (default), no-key, wrong-key, forged or right-key",
           apps::Into(kind));
  line.Add("rate", "N", "The flood's packets a second (200k)",
           apps::Into(options.packets_per_s, apps::ParseCount));
  line.Add("train", "N", "Its packets in one system call, up to 64 (32)",
           apps::Into(options.train_packets, apps::ParseCount));
  Session session(line, arguments);
  if (!kinds.contains(kind)) return line.Reject("no flood is called " + kind);
  if (key_file.empty()) return line.Reject("--key-file is needed");
  if (session.trials().size() != 1) return line.Reject("give one trial");
  if (options.packets_per_s == 0 || options.train_packets == 0 || options.train_packets > 64) {
    return line.Reject("--rate is at least 1, and --train from 1 to 64");
  }
  options.kind = kinds.at(kind);
  FloodBench(session, device, key_file, options).Run();
  return 0;
}

}  // namespace
}  // namespace skua::bench

int main(int count, char** words) { return skua::bench::RunFloodBench({words + 1, words + count}); }
