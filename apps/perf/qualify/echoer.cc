#include "perf/qualify/echoer.h"

#include <algorithm>

#include "perf/frame_sizes.h"
#include "perf/packets/ports.h"

namespace skua::perf::qualify {

bool SendDatagram(DatagramEndpoint& endpoint, Address peer, Bytes payload) {
  const std::span<DatagramBuffer> buffers = endpoint.Reserve(1);
  if (buffers.empty()) return false;
  std::ranges::copy(payload, buffers[0].data);
  buffers[0].length = payload.size();
  buffers[0].peer = peer;
  return endpoint.Send(1) == Error::kNone;
}

Echoer::Echoer(Worker& worker, DatagramEndpoint endpoint)
    : worker_(worker), endpoint_(std::move(endpoint)) {
  endpoint_.SetHandler([this](std::span<const Datagram> datagrams) {
    constexpr size_t kMostOwed = 64;
    for (const auto& [payload, peer, local] : datagrams) {
      if (peer.WithPort(0) != asker_.WithPort(0) || peer.port() == 0 || owed_.size() == kMostOwed ||
          payload.size() + IpAndUdpBytes(peer.is_ipv6()) > MtuOf(endpoint_)) {
        continue;
      }
      const Clock::duration hold = manner_ == Echo::kLate ? kEchoHold : Clock::duration();
      owed_.push_back({Clock::now() + hold, peer, {payload.begin(), payload.end()}});
    }
  });
}

void Echoer::Serve(Address asker, Echo manner) {
  asker_ = asker;
  manner_ = manner;
  owed_.clear();
}

void Echoer::AfterPoll() {
  while (!owed_.empty() && owed_.front().due <= Clock::now() &&
         SendDatagram(endpoint_, owed_.front().peer, owed_.front().payload)) {
    owed_.pop_front();
  }
}

void Echoer::Rest() {
  if (manner_ == Echo::kFromSleep && owed_.empty()) worker_.Sleep(kLongestSleep);
}

}  // namespace skua::perf::qualify
