// What callers that are no workers can do at a worker's door: nothing.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>

#include "local/rig.h"

namespace skua::test {
namespace {

// Found among the process's own sockets.
std::pair<sockaddr_un, socklen_t> OwnDoor() {
  for (const std::string& name : Descriptors()) {
    sockaddr_un address{};
    socklen_t size = sizeof address;
    int listens = 0;
    socklen_t bytes = sizeof listens;
    if (getsockname(std::stoi(name), reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
        std::string_view(&address.sun_path[1]).starts_with("skua-door-") &&
        getsockopt(std::stoi(name), SOL_SOCKET, SO_ACCEPTCONN, &listens, &bytes) == 0 && listens) {
      return {address, size};
    }
  }
  return {};
}

// Returns the socket, on which it has sent `bytes` and, twice over, the file if there is one.
int Knock(size_t bytes, int file) {
  const auto [door, size] = OwnDoor();
  const int line = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  EXPECT_EQ(connect(line, reinterpret_cast<const sockaddr*>(&door), size), 0);
  if (bytes == 0) return line;
  std::vector<char> junk(bytes, 'x');
  iovec data = {junk.data(), bytes};
  const std::array<int, 2> files = {file, file};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof files)> control{};
  msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
  if (file >= 0) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* item = CMSG_FIRSTHDR(&message);
    item->cmsg_len = CMSG_LEN(sizeof files);
    item->cmsg_level = SOL_SOCKET;
    item->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(item), files.data(), sizeof files);
  }
  EXPECT_EQ(sendmsg(line, &message, 0), static_cast<ssize_t>(bytes));
  return line;
}

TEST(Door, OpensOnlyForANeighbour) {
  const Child remote({.device = "udp,local=0"});
  Side side;
  const size_t descriptors = Descriptors().size();
  ASSERT_TRUE(side.Echo(remote.address(), 8));
  EXPECT_EQ(Descriptors().size(), descriptors);
}

TEST(Door, TurnsAwayJunkAndFilesThatCouldShrink) {
  Side side;
  const auto is_called = [&](uint64_t times) {
    const Child caller({.after = [&](Side& child) {
      static_cast<void>(child.endpoint().Send(side.address(), {}));
    }});
    return side.PollUntil([&] { return side.Count("local_peers_up") == times; });
  };
  ASSERT_TRUE(is_called(1));

  const int unsealed = memfd_create("unsealed", 0);
  ASSERT_EQ(ftruncate(unsealed, 1 << 20), 0);
  const int empty = memfd_create("empty", MFD_ALLOW_SEALING);
  ASSERT_EQ(fcntl(empty, F_ADD_SEALS, F_SEAL_SHRINK), 0);
  const int silent = Knock(0, -1);
  const std::array lines = {Knock(1, -1),        Knock(40, -1),    Knock(4000, -1),
                            Knock(40, unsealed), Knock(40, empty), Knock(40, silent)};
  ASSERT_TRUE(is_called(2));
  for (const int line : lines) {
    char byte = 0;
    EXPECT_EQ(recv(line, &byte, 1, MSG_DONTWAIT), 0);
    close(line);
  }
  EXPECT_EQ(CountLines("/proc/self/maps", "memfd:unsealed"), 0U);
  for (const int descriptor : {unsealed, empty, silent}) close(descriptor);
}

}  // namespace
}  // namespace skua::test
