#include "udp/receiver.h"

#include <linux/sock_diag.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "os/address.h"
#include "os/cpu.h"

namespace skua::udp {

Receiver::Receiver(SocketSet& sockets, base::Counters& counters, size_t max_datagram_bytes)
    : sockets_(sockets),
      counters_(counters),
      max_datagram_bytes_(max_datagram_bytes),
      memory_(std::make_unique_for_overwrite<decltype(memory_)::element_type>()) {
  for (size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    slot.memory = {memory_->data() + i * kSlotBytes, kSlotBytes};
    headers_[i].msg_hdr = {.msg_name = &slot.source,
                           .msg_namelen = sizeof slot.source,
                           .msg_iov = &slot.memory,
                           .msg_iovlen = 1,
                           .msg_control = slot.control.data(),
                           .msg_controllen = slot.control.size()};
  }
}

size_t Receiver::Receive(std::span<link::Incoming> frames) {
  // Right after an empty poll a second train is unlikely, and looking for one delays the first.
  // The caller's time will not do for this: it may date from before we were descheduled.
  constexpr uint64_t kJustNowUs = 5;
  const uint64_t ticks = os::Ticks();
  const bool expect_one =
      ticks - std::exchange(idle_ticks_, 0) < kJustNowUs * os::RoughTicksPerMicrosecond();

  const size_t bank = has_waiting() && next_ < kBankSlots ? kBankSlots : 0;
  size_t count = HandOut(frames);
  if (has_waiting() || count == frames.size()) return count;

  next_ = end_ = bank;
  size_t found = count;
  for (Socket* socket : sockets_.Poll()) {
    for (bool more = true; more && found < frames.size() && end_ < bank + kBankSlots;) {
      // Read no more than will be handed out, so that it is still in the cache when it is used.
      const size_t trains =
          expect_one ? 1 : (frames.size() - found + train_length_ - 1) / train_length_;
      const size_t limit = std::min(end_ + trains, bank + kBankSlots);
      found += Read(*socket, limit - end_);
      more = end_ == limit && !expect_one;
    }
  }
  count += HandOut(frames.subspan(count));
  if (count == 0) idle_ticks_ = ticks;
  return count;
}

size_t Receiver::Read(Socket& socket, size_t limit) {
  // The C library's wrappers are cancellation points, which costs two atomic operations a call.
  mmsghdr* headers = &headers_[end_];
  int64_t trains = 0;
  if (limit == 1) {
    const int64_t bytes = syscall(SYS_recvmsg, socket.descriptor.get(), &headers->msg_hdr, 0);
    headers->msg_len = static_cast<unsigned>(bytes);
    trains = bytes < 0 ? 0 : 1;
  } else {
    trains = syscall(SYS_recvmmsg, socket.descriptor.get(), headers, limit, 0, nullptr);
  }
  if (trains <= 0) return 0;
  size_t datagrams = 0;
  train_length_ = 1;
  for (; trains > 0; --trains, ++end_) {
    const size_t length = Parse(socket, headers_[end_], slots_[end_]);
    train_length_ = std::max(train_length_, length);
    datagrams += length;
  }
  return datagrams;
}

size_t Receiver::Parse(Socket& socket, mmsghdr& header, Slot& slot) {
  msghdr& message = header.msg_hdr;
  slot.rest = {.payload = {static_cast<const std::byte*>(slot.memory.iov_base), header.msg_len},
               .source = os::FromSocketAddress(slot.source),
               .port = socket.port};
  slot.segment_bytes = header.msg_len;
  for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr;
       item = CMSG_NXTHDR(&message, item)) {
    const auto* value = reinterpret_cast<const std::byte*>(CMSG_DATA(item));
    if (item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_TOS) {
      slot.rest.congestion_mark = IPTOS_ECN(base::Load<uint8_t>(value)) == IPTOS_ECN_CE;
    } else if (item->cmsg_level == SOL_UDP && item->cmsg_type == UDP_GRO) {
      slot.segment_bytes = std::max(base::Load<int>(value), 1);
    } else if (item->cmsg_level == SOL_SOCKET && item->cmsg_type == SO_RXQ_OVFL) {
      const auto total = base::Load<uint32_t>(value);
      if (static_cast<int32_t>(total - socket.overruns) > 0) {
        counters_.Add(base::Count::kDropLinkOverrun, total - std::exchange(socket.overruns, total));
      }
    }
  }
  message.msg_controllen = slot.control.size();
  return slot.segment_bytes >= header.msg_len ? 1 : (header.msg_len - 1) / slot.segment_bytes + 1;
}

size_t Receiver::HandOut(std::span<link::Incoming> frames) {
  size_t count = 0;
  while (next_ != end_ && count < frames.size()) {
    Slot& slot = slots_[next_];
    const size_t size = std::min(slot.segment_bytes, slot.rest.payload.size());
    if (slot.rest.port == 0) [[unlikely]] {
      counters_.Add(base::Count::kDropNoPort);
    } else if (size > max_datagram_bytes_) [[unlikely]] {
      counters_.Add(base::Count::kDropBadFrame);
    } else {
      frames[count] = slot.rest;
      frames[count++].payload = slot.rest.payload.first(size);
    }
    slot.rest.payload = slot.rest.payload.subspan(size);
    if (slot.rest.payload.empty()) ++next_;
  }
  return count;
}

void Receiver::Forget(uint16_t port) {
  for (size_t i = next_; i != end_; ++i) {
    if (slots_[i].rest.port == port) slots_[i].rest.port = 0;
  }
  const Socket* socket = sockets_.Find(port);
  std::array<uint32_t, SK_MEMINFO_VARS> memory{};
  socklen_t size = sizeof memory;
  if (socket != nullptr &&
      getsockopt(socket->descriptor.get(), SOL_SOCKET, SO_MEMINFO, memory.data(), &size) == 0) {
    counters_.Add(base::Count::kDropLinkOverrun, memory[SK_MEMINFO_DROPS] - socket->overruns);
  }
}

}  // namespace skua::udp
