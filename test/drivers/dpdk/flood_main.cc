// link-flood DEVICE PORT PEER_HOST PEER_PORT: sends patterned datagrams to the peer as fast as it
// can, and checks those that arrive. Prints "heard PID" once a process has got a thousand through.

#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <vector>

#include "dpdk/dpdk_driver.h"
#include "drivers/reflector.h"

namespace {

volatile std::sig_atomic_t stopping = 0;

void SendBurst(skua::link::Link& link, uint16_t from, skua::Address to, skua::base::Bytes pattern) {
  static size_t size = 0;
  static const pid_t self = getpid();
  std::array<skua::link::Buffer, 32> buffers;
  std::array<skua::link::Outgoing, 32> frames;
  const size_t count = link.Allocate(buffers);
  for (size_t i = 0; i < count; ++i) {
    size = (size + 997) % pattern.size();
    skua::base::Store(buffers[i].data, self);
    frames[i] = {.buffer = buffers[i],
                 .destination = to,
                 .size = sizeof self,
                 .source_port = from,
                 .tail = pattern.first(size)};
  }
  link.Send(skua::test::RealTime(), {frames.data(), count});
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  std::signal(SIGTERM, [](int) { stopping = 1; });
  const auto port = static_cast<uint16_t>(std::strtoul(argv[2], nullptr, 10));
  const auto peer =
      skua::Address::FromIpv4(ntohl(inet_addr(argv[3])), std::strtoul(argv[4], nullptr, 10));
  skua::base::Counters counters;
  skua::base::HostCache hosts;
  const skua::LogHook log = [](skua::LogLevel, std::string_view) {};
  const auto link =
      skua_dpdk_driver()->open(*skua::link::DeviceSpec::Parse(argv[1]), {counters, log, hosts});
  const absl::Status status =
      link.ok() ? (*link)->Bind(skua::Address::FromIpv4(0, port)).status() : link.status();
  if (!status.ok()) {
    std::cerr << status << '\n';
    return 1;
  }

  std::vector<std::byte> pattern((*link)->properties().max_datagram_bytes - sizeof(pid_t));
  for (size_t i = 0; i < pattern.size(); ++i) pattern[i] = std::byte(i % 251);
  pid_t sender = 0;
  for (uint64_t heard = 0; stopping == 0;) {
    SendBurst(**link, port, peer, pattern);
    std::array<skua::link::Incoming, 32> frames;
    const size_t count = (*link)->Receive(skua::test::RealTime(), frames);
    for (const skua::link::Incoming& frame : std::span(frames).first(count)) {
      const skua::base::Bytes body = frame.payload.subspan(sizeof sender);
      if (std::memcmp(body.data(), pattern.data(), body.size()) != 0) return 3;
      const auto from = skua::base::Load<pid_t>(frame.payload.data());
      heard = std::exchange(sender, from) == from ? heard + 1 : 1;
      if (heard == 1000) std::cout << "heard " << sender << '\n' << std::flush;
    }
  }
  return 0;
}
