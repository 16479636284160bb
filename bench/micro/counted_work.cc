// The work whose instructions bench/instructions counts. It marks each batch for callgrind, with
// the name of its case and the number of 64-byte messages that it sent and received.

#include <valgrind/callgrind.h>

#include <string>

#include "bench/micro/engine_pair.h"
#include "bench/pair/tagged_wire.h"

namespace skua::bench {
namespace {

constexpr size_t kCountedBytes = 64;
constexpr size_t kBatchMessages = 256;

template <typename Batch>
void Count(const std::string& name, Batch batch) {
  const std::string label = name + " " + std::to_string(kBatchMessages);
  for (int round = 0; round < 21; ++round) {
    for (int warm_up = 0; warm_up < 8; ++warm_up) batch();
    CALLGRIND_TOGGLE_COLLECT;
    batch();
    CALLGRIND_TOGGLE_COLLECT;
    CALLGRIND_DUMP_STATS_AT(label.c_str());
  }
}

void CountEngine() {
  EnginePair pair(kCountedBytes);
  Count("engine_ping_pong", [&] {
    for (size_t trip = 0; trip < kBatchMessages / 2; ++trip) pair.RoundTrip();
  });
  Count("engine_stream", [&] { pair.Stream(kBatchMessages); });
  EnginePair uncoalesced(kCountedBytes, false);
  Count("engine_stream_not_coalesced", [&] { uncoalesced.Stream(kBatchMessages); });
}

// Through fi_* and a real driver, in slowed time: the progress thread would else see a rare poller.
void CountProvider() {
  char outgoing[kCountedBytes] = {};
  char incoming[kCountedBytes];
  FabricPort near({});
  FabricPort far({});
  near.AddPeers(far.Names());
  TaggedWire sender(near, outgoing, {});
  TaggedWire receiver(far, {}, incoming);
  Count("provider_stream", [&] {
    for (size_t index = 0; index < kBatchMessages; ++index) receiver.Expect();
    for (size_t sent = 0, received = 0; received < kBatchMessages; received += receiver.Poll()) {
      sent += sender.Send(kBatchMessages - sent);
      sender.Poll();
    }
  });
}

}  // namespace
}  // namespace skua::bench

int main() {
  skua::bench::CountEngine();
  skua::bench::CountProvider();
}
