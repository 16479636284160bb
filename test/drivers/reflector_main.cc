// link-reflector DEVICE: a Reflector in a process of its own. It prints its host, its ports and its
// largest datagram, and runs until its standard input ends.

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "drivers/reflector.h"
#include "worker/driver_table.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: link-reflector DEVICE\n";
    return 2;
  }
  skua::base::Counters counters;
  skua::base::HostCache hosts;
  const skua::LogHook log = [](skua::LogLevel, std::string_view text) {
    std::cerr << "far end: " << text << '\n';
  };
  auto link = skua::worker::OpenLink(argv[1], {counters, log, hosts});
  if (!link.ok()) {
    std::cerr << link.status() << '\n';
    return 1;
  }
  skua::test::Reflector reflector(*std::move(link));
  if (const absl::Status bound = reflector.Bind(); !bound.ok()) {
    std::cerr << bound << '\n';
    return 1;
  }
  const auto [first, second] = reflector.addresses();
  std::cout << "ready " << first.ipv4() << ' ' << first.port() << ' ' << second.port() << ' '
            << reflector.link().properties().max_datagram_bytes << '\n'
            << std::flush;
  for (;;) {
    if (reflector.Poll(skua::test::RealTime())) continue;
    const skua::link::Sleep sleep = reflector.link().PrepareSleep(skua::test::RealTime());
    const timespec limit{
        .tv_nsec =
            std::min<skua::base::Duration>(sleep.at_most, std::chrono::milliseconds(100)).count()};
    std::array<pollfd, 2> watched = {{{STDIN_FILENO, POLLIN}, {sleep.descriptor, POLLIN}}};
    ppoll(watched.data(), watched.size(), &limit, nullptr);
    if (watched[0].revents != 0) return 0;
  }
}
