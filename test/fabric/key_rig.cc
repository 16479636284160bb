#include "fabric/key_rig.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <vector>

namespace skua::test {
namespace {

int OpenOnLoopback() {
  const int opened = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const sockaddr_in name{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  MUST(bind(opened, reinterpret_cast<const sockaddr*>(&name), sizeof name));
  return opened;
}

}  // namespace

std::string KeyBytes(char letter) { return Payload(32, letter); }

std::string KeyDigits(char letter) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string digits;
  for (const unsigned char byte : KeyBytes(letter))
    digits += {kDigits[byte / 16], kDigits[byte % 16]};
  return digits;
}

Info WithKey(const Info& info, char letter) {
  Info copy = Owned(fi_dupinfo(info.get()));
  SetAuthKey(copy->ep_attr, KeyBytes(letter));
  return copy;
}

Recipe Keyed(char letter, fi_ep_type type) {
  return {.type = type,
          .adjust = [letter](fi_info& hints) { SetAuthKey(hints.domain_attr, KeyBytes(letter)); }};
}

KeyFile::KeyFile(std::string_view letters) : path_(testing::TempDir() + "skua-key.XXXXXX") {
  close(static_cast<int>(MUST(mkstemp(path_.data()))));
  Write(letters);
}

KeyFile::~KeyFile() { unlink(path_.c_str()); }

void KeyFile::Write(std::string_view letters) const {
  std::ofstream file(path_);
  for (const char letter : letters) file << KeyDigits(letter) << '\n';
}

std::string Said(const std::function<void()>& action) {
  testing::internal::CaptureStderr();
  try {
    action();
  } catch (const std::runtime_error& error) {
    ADD_FAILURE() << error.what();
  }
  return testing::internal::GetCapturedStderr();
}

void ExpectRefusal(int error, const std::string& words, const std::function<int()>& call) {
  EXPECT_THAT(Said([&] { EXPECT_EQ(call(), -error) << words; }), testing::HasSubstr(words));
}

Tap::Tap(const sockaddr_in& server) : server_(server), front_(OpenOnLoopback()) {
  socklen_t size = sizeof name_;
  MUST(getsockname(front_, reinterpret_cast<sockaddr*>(&name_), &size));
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

Tap::~Tap() {
  thread_ = {};
  close(front_);
}

bool Tap::HasSeen(std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  return seen_.find(bytes) != std::string::npos;
}

void Tap::Run(const std::stop_token& stop) {
  // After the front, one socket for each port of a client.
  std::vector<pollfd> sockets = {{front_, POLLIN, 0}};
  std::vector<sockaddr_in> clients = {{}};
  std::string room(UINT16_MAX, '\0');
  while (!stop.stop_requested()) {
    poll(sockets.data(), sockets.size(), 5);
    for (size_t in = 0; in < sockets.size(); ++in) {
      sockaddr_in from{};
      socklen_t from_size = sizeof from;
      const ssize_t size = recvfrom(sockets[in].fd, room.data(), room.size(), MSG_DONTWAIT,
                                    reinterpret_cast<sockaddr*>(&from), &from_size);
      if (size <= 0) continue;
      size_t out = 0;
      if (in == 0) {
        out = std::ranges::find(clients, from.sin_port, &sockaddr_in::sin_port) - clients.begin();
        if (out == clients.size()) {
          clients.push_back(from);
          sockets.push_back({OpenOnLoopback(), POLLIN, 0});
        }
      }
      const std::lock_guard lock(mutex_);
      seen_.append(room, 0, size);
      const sockaddr_in& to = in == 0 ? server_ : clients[in];
      sendto(sockets[out].fd, room.data(), size, 0, reinterpret_cast<const sockaddr*>(&to),
             sizeof to);
    }
  }
  for (size_t i = 1; i < sockets.size(); ++i) close(sockets[i].fd);
}

}  // namespace skua::test
