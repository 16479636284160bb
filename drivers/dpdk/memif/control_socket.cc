#include "dpdk/memif/control_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

namespace skua::dpdk {
namespace {

constexpr int kControlSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

Descriptor OpenControlSocket(const std::string& path,
                             int (*bind_or_connect)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  Descriptor result(socket(AF_UNIX, SOCK_SEQPACKET | kControlSocketFlags, 0));
  if (!result.valid() ||
      bind_or_connect(result.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return {};
  }
  return result;
}

// A message header with room for one descriptor.
struct Envelope {
  explicit Envelope(ControlMessage& message) : body{message.bytes.data(), message.bytes.size()} {}

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &body,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

Descriptor ListenAt(const std::string& path) {
  unlink(path.c_str());
  Descriptor listener = OpenControlSocket(path, bind);
  if (!listener.valid() || listen(listener.get(), 4) != 0) return {};
  return listener;
}

Descriptor ConnectTo(const std::string& path) { return OpenControlSocket(path, connect); }

Descriptor AcceptFrom(const Descriptor& listener) {
  return Descriptor(accept4(listener.get(), nullptr, nullptr, kControlSocketFlags));
}

Descriptor HideSocket(const std::string& path) {
  Descriptor handle(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (handle.valid()) unlink(path.c_str());
  return handle;
}

ReadResult ReadMessage(const Descriptor& socket, ControlMessage& message) {
  Envelope envelope(message);
  const ssize_t size = recvmsg(socket.get(), &envelope.header, MSG_CMSG_CLOEXEC);
  if (size < 0) return errno == EAGAIN ? ReadResult::kNothingYet : ReadResult::kClosed;
  const cmsghdr* control = CMSG_FIRSTHDR(&envelope.header);
  if (control != nullptr && control->cmsg_type == SCM_RIGHTS) {
    message.attachment =
        Descriptor(base::Load<int>(reinterpret_cast<const std::byte*>(CMSG_DATA(control))));
  }
  return size == std::ssize(message.bytes) ? ReadResult::kMessage : ReadResult::kClosed;
}

bool WriteMessage(const Descriptor& socket, ControlMessage& message) {
  Envelope envelope(message);
  if (message.attachment.valid()) {
    cmsghdr* control = CMSG_FIRSTHDR(&envelope.header);
    *control = {
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    base::Store(reinterpret_cast<std::byte*>(CMSG_DATA(control)), message.attachment.get());
  } else {
    envelope.header.msg_controllen = 0;
  }
  return sendmsg(socket.get(), &envelope.header, MSG_NOSIGNAL) == std::ssize(message.bytes);
}

}  // namespace skua::dpdk
