#include "udp/receiver.h"

#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "os/cpu.h"

namespace skua::udp {

Receiver::Receiver(SocketSet& sockets, ErrorQueue& errors, OwnHosts& own_hosts,
                   const link::Environment& environment, size_t max_datagram_bytes)
    : sockets_(sockets),
      errors_(errors),
      own_hosts_(own_hosts),
      hosts_(environment.hosts),
      counters_(environment.counters),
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
  size_t count = has_waiting() ? HandOut(frames) : 0;
  if (has_waiting() || count == frames.size()) return count;

  next_ = end_ = bank;
  size_t found = count;
  do {
    for (Socket* socket : sockets_.Poll()) {
      for (bool more = true; more && found < frames.size() && end_ < bank + kBankSlots;) {
        // Read no more than will be handed out, so that it is still in the cache when it is used.
        const size_t trains =
            expect_one ? 1 : (frames.size() - found + train_length_ - 1) / train_length_;
        const size_t limit = std::min(end_ + trains, bank + kBankSlots);
        const size_t read = Read(*socket, limit - end_);
        if (read != 0) socket->used_ticks = ticks;
        found += read;
        more = end_ == limit && !expect_one;
      }
    }
  } while (sockets_.FindsMore(ticks, /*idle=*/found == 0));
  count += HandOut(frames.subspan(count));
  if (count == 0) idle_ticks_ = ticks;
  return count;
}

inline int64_t Receiver::Call(const Socket& socket, size_t limit) {
  // The C library's wrappers are cancellation points, which costs two atomic operations a call.
  mmsghdr* headers = &headers_[end_];
  if (limit != 1) return syscall(SYS_recvmmsg, socket.descriptor.get(), headers, limit, 0, nullptr);
  const int64_t bytes = syscall(SYS_recvmsg, socket.descriptor.get(), &headers->msg_hdr, 0);
  headers->msg_len = static_cast<unsigned>(bytes);
  return bytes < 0 ? -1 : 1;
}

size_t Receiver::Read(Socket& socket, size_t limit) {
  int64_t trains = Call(socket, limit);
  if (trains <= 0) {
    if (errno == EAGAIN) [[likely]] {
      return 0;
    }
    errors_.Drain(socket);
    trains = Call(socket, limit);
  }
  size_t datagrams = 0;
  train_length_ = 1;
  for (; trains > 0; --trains, ++end_) {
    const size_t length = Parse(socket, headers_[end_], slots_[end_]);
    train_length_ = std::max(train_length_, length);
    datagrams += length;
  }
  return datagrams;
}

inline void Receiver::ParseControl(Socket& socket, const cmsghdr& item, Slot& slot) {
  const auto* value = reinterpret_cast<const std::byte*>(CMSG_DATA(&item));
  const auto is = [&](int level, int type) {
    return item.cmsg_level == level && item.cmsg_type == type;
  };
  if (is(IPPROTO_IP, IP_TOS)) {
    slot.rest.congestion_mark = IPTOS_ECN(base::Load<uint8_t>(value)) == IPTOS_ECN_CE;
  } else if (is(IPPROTO_IPV6, IPV6_TCLASS)) {
    slot.rest.congestion_mark = IPTOS_ECN(base::Load<uint32_t>(value)) == IPTOS_ECN_CE;
  } else if (is(IPPROTO_IPV6, IPV6_PKTINFO)) {
    const auto info = base::Load<in6_pktinfo>(value);
    slot.rest.host = own_hosts_.Name(base::IpHost::FromIpv6(&info.ipi6_addr, info.ipi6_ifindex));
  } else if (is(SOL_UDP, UDP_GRO)) {
    slot.segment_bytes = std::max(base::Load<int>(value), 1);
  } else if (is(IPPROTO_IP, IP_PKTINFO)) {
    slot.rest.host = Address::FromIpv4(ntohl(base::Load<in_pktinfo>(value).ipi_addr.s_addr), 0);
  } else if (is(SOL_SOCKET, SO_RXQ_OVFL)) {
    const auto total = base::Load<uint32_t>(value);
    if (static_cast<int32_t>(total - socket.overruns) > 0) {
      counters_.Add(base::Count::kDropLinkOverrun, total - std::exchange(socket.overruns, total));
    }
  }
}

size_t Receiver::Parse(Socket& socket, mmsghdr& header, Slot& slot) {
  msghdr& message = header.msg_hdr;
  const sockaddr* source = slot.source.get();
  slot.rest = {.payload = {static_cast<const std::byte*>(slot.memory.iov_base), header.msg_len},
               .source = source->sa_family == AF_INET
                             ? os::FromSocketAddress(*reinterpret_cast<const sockaddr_in*>(source))
                             : hosts_.Note(slot.source.host(), slot.source.port()),
               .port = socket.port,
               .host = socket.name};
  slot.segment_bytes = header.msg_len;
  // CMSG_NXTHDR is a call into the C library, and checks what the kernel has just written.
  for (size_t offset = 0; offset + sizeof(cmsghdr) <= message.msg_controllen;) {
    const auto& item = *reinterpret_cast<const cmsghdr*>(&slot.control[offset]);
    ParseControl(socket, item, slot);
    offset += CMSG_ALIGN(item.cmsg_len);
  }
  message.msg_namelen = sizeof slot.source;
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
}

}  // namespace skua::udp
