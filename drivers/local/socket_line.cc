#include "local/socket_line.h"

#include <poll.h>
#include <sched.h>
#include <skua/types.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <utility>

namespace skua::local {
namespace {

using link::Attempt;

// The speaker's doorbell, and from the caller the line's memory.
constexpr size_t kMostFiles = 2;

struct Message {
  explicit Message(link::Introduction& introduction) : data{&introduction, sizeof introduction} {}
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  iovec data;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostFiles * sizeof(int))> control{};
  msghdr header = {.msg_iov = &data,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
};

std::array<os::Descriptor, kMostFiles> TakeFiles(Message& message) {
  std::array<os::Descriptor, kMostFiles> files;
  const cmsghdr* item = CMSG_FIRSTHDR(&message.header);
  if (item == nullptr || item->cmsg_type != SCM_RIGHTS) return files;
  const auto* numbers = reinterpret_cast<const std::byte*>(CMSG_DATA(item));
  for (size_t i = 0; i < kMostFiles && CMSG_LEN((i + 1) * sizeof(int)) <= item->cmsg_len; ++i) {
    files[i] = os::Descriptor(base::Load<int>(numbers + i * sizeof(int)));
  }
  return files;
}

void* Pointer(uint64_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): only the kernel's.
}

}  // namespace

SocketLine::SocketLine(LineResources& resources, os::Descriptor socket, pid_t pid, size_t bytes)
    : resources_(resources), socket_(std::move(socket)), pid_(pid), bytes_(bytes) {
  resources_.CountLine(true);
}

// A close would do neither while a forked child has the socket too.
SocketLine::~SocketLine() {
  StopWatching();
  shutdown(socket_.get(), SHUT_RDWR);
  resources_.CountLine(false);
}

bool SocketLine::CreateMemory() {
  is_caller_ = true;
  memory_file_ = CreateSealedFile("skua-rings", bytes_);
  memory_ = SharedMemory(memory_file_, bytes_);
  if (!memory_.valid()) resources_.OnFailure("make shared memory");
  return memory_.valid();
}

bool SocketLine::Loop(os::Descriptor other_end) {
  other_end_ = std::move(other_end);
  doorbell_ = SharedMemory(resources_.doorbell_file(), sizeof(link::Doorbell));
  const bool is_whole = doorbell_.valid() && CreateMemory() && Watch();
  memory_file_ = {};
  return is_whole;
}

bool SocketLine::Watch() {
  epoll_event event = {.events = EPOLLIN | EPOLLRDHUP, .data = {.ptr = this}};
  is_watched_ = epoll_ctl(resources_.epoll(), EPOLL_CTL_ADD, socket_.get(), &event) == 0;
  if (!is_watched_) resources_.OnFailure("watch a socket");
  return is_watched_;
}

void SocketLine::StopWatching() {
  if (std::exchange(is_watched_, false)) {
    epoll_ctl(resources_.epoll(), EPOLL_CTL_DEL, socket_.get(), nullptr);
  }
}

Attempt SocketLine::Say(const link::Introduction& ours) {
  // An answer is a promise, so nothing may be able to fail after it.
  if (!is_caller_ && !Watch()) return Attempt::kRefused;
  link::Introduction copy = ours;
  Message message(copy);
  const std::array<int, kMostFiles> files = {resources_.doorbell_file().get(), memory_file_.get()};
  const size_t bytes = (is_caller_ ? 2 : 1) * sizeof(int);
  message.header.msg_controllen = CMSG_SPACE(bytes);
  cmsghdr* item = CMSG_FIRSTHDR(&message.header);
  item->cmsg_len = CMSG_LEN(bytes);
  item->cmsg_level = SOL_SOCKET;
  item->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(item), files.data(), bytes);
  if (sendmsg(socket_.get(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0) {
    memory_file_ = {};
    return Attempt::kDone;
  }
  // A user may have only as many descriptors on their way as one process may have open.
  const bool is_crowded = errno == ETOOMANYREFS;
  StopWatching();
  return is_crowded ? Attempt::kLater : Attempt::kRefused;
}

Attempt SocketLine::Hear(link::Introduction& theirs) {
  if (heard_) {
    theirs = *heard_;
    return Attempt::kDone;
  }
  Message message(theirs);
  const auto receive = [&] {
    return recvmsg(socket_.get(), &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  };
  ssize_t bytes = receive();
  if (bytes < 0 && errno == ECONNRESET) bytes = receive();  // That comes before what was said.
  if (bytes < 0 && errno == EAGAIN) return Attempt::kLater;
  if (bytes <= 0) return is_caller_ ? Attempt::kLater : Attempt::kRefused;
  const std::array<os::Descriptor, kMostFiles> files = TakeFiles(message);
  errno = (message.header.msg_flags & MSG_CTRUNC) != 0 ? EMFILE : EPROTO;
  if (bytes == sizeof theirs) doorbell_ = SharedMemory(files[0], sizeof(link::Doorbell));
  if (!is_caller_) memory_ = SharedMemory(files[1], bytes_);
  if (!doorbell_.valid() || !memory_.valid()) {
    // Another call would end the same way, and the caller's connection with it.
    if (is_caller_) resources_.OnFailure("map a peer's doorbell");
    return Attempt::kRefused;
  }
  if (is_caller_ && !Watch()) return Attempt::kRefused;
  heard_ = theirs;
  return Attempt::kDone;
}

// If the socket is full, the neighbour has wake-ups enough.
void SocketLine::Wake() {
  const char byte = 0;
  send((other_end_.valid() ? other_end_ : socket_).get(), &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

// Any further one keeps the socket readable.
void SocketLine::OnReadable() const {
  std::array<mmsghdr, 8> messages{};
  recvmmsg(socket_.get(), messages.data(), messages.size(), MSG_DONTWAIT, nullptr);
}

bool SocketLine::HasEnded() {
  if (pid_ == 0) return false;
  const os::Descriptor process(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
  if (!process.valid()) return errno == ESRCH;
  pollfd watched = {.fd = process.get(), .events = POLLIN};
  return poll(&watched, 1, 0) == 1;
}

void SocketLine::Discard(base::MutableBytes part) {
  madvise(part.data(), part.size(), MADV_REMOVE);
}

Attempt SocketLine::Read(const link::Foreign& from, std::span<const iovec> to, uint64_t& guard) {
  std::array<iovec, kMaxSegments + 1> here;
  *std::ranges::copy(to, here.begin()).out = {&guard, sizeof guard};
  size_t bytes = 0;
  for (const iovec& segment : to) bytes += segment.iov_len;
  const std::array<iovec, 2> there = {
      {{Pointer(from.address), bytes}, {Pointer(from.guard_address), sizeof guard}}};
  const ssize_t read =
      pid_ != 0 ? process_vm_readv(pid_, here.data(), to.size() + 1, there.data(), there.size(), 0)
                : -1;
  if (read == static_cast<ssize_t>(bytes + sizeof guard)) return Attempt::kDone;
  if (pid_ != 0 && (read >= 0 || errno == EFAULT || errno == ESRCH || errno == ENOMEM)) {
    return Attempt::kLater;
  }
  resources_.OnReadingForbidden();
  return Attempt::kRefused;
}

void SocketLine::WaitWhile(const std::atomic<uint32_t>& word, uint32_t value) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(5);
  while (word.load() == value && std::chrono::steady_clock::now() < end) sched_yield();
}

}  // namespace skua::local
