#include "udp/sender.h"

#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <system_error>
#include <utility>

#include "link/tail.h"
#include "os/socket.h"

namespace skua::udp {
namespace {

constexpr size_t kCopiedTailBytes = 256;

size_t SizeOf(const link::Outgoing& frame) { return frame.size + frame.tail.size(); }

// Whether its traffic class is the one that every socket is set to.
bool HasSocketsClass(const link::Outgoing& frame) {
  return frame.ecn_capable && frame.mark.is_default();
}

// Whether the kernel must be told the host to send from.
bool NamesSource(const Socket& socket, const link::Outgoing& frame) {
  return socket.name.empty() && !base::IsWildcard(frame.source_host) &&
         frame.source_host.is_ipv6() == frame.destination.is_ipv6();
}

bool GoSameWay(const link::Outgoing& a, const link::Outgoing& b) {
  return a.destination == b.destination && a.source_host == b.source_host;
}

// What the kernel says of a source that is not this host's, or is of no use on the route.
bool MayBlameSource(int error) {
  return error == EINVAL || error == ENETUNREACH || error == EADDRNOTAVAIL || error == ENODEV;
}

// Lists the frames' memory from `first` on, with neighbours as one piece. Returns the list's end.
iovec* ListPieces(std::span<const link::Outgoing> frames, iovec* first) {
  iovec* end = first;
  const auto append = [&](const std::byte* data, size_t size) {
    if (end != first && static_cast<std::byte*>(end[-1].iov_base) + end[-1].iov_len == data) {
      end[-1].iov_len += size;
    } else {
      *end++ = {const_cast<std::byte*>(data), size};
    }
  };
  for (const link::Outgoing& frame : frames) {
    append(frame.buffer.data, frame.size);
    if (!frame.tail.empty()) append(frame.tail.data(), frame.tail.size());
  }
  return end;
}

template <typename T>
void AddControl(msghdr& message, int level, int type, T value) {
  std::byte* item = static_cast<std::byte*>(message.msg_control) + message.msg_controllen;
  base::Store(item, cmsghdr{CMSG_LEN(sizeof value), level, type});
  base::Store(item + CMSG_LEN(0), value);
  message.msg_controllen += CMSG_SPACE(sizeof value);
}

}  // namespace

Sender::Sender(PortTable& ports, ErrorQueue& errors, OwnHosts& own_hosts,
               const link::Environment& environment, size_t max_datagram_bytes, bool can_segment,
               uint8_t dscp)
    : ports_(ports),
      errors_(errors),
      own_hosts_(own_hosts),
      hosts_(environment.hosts),
      counters_(environment.counters),
      log_(environment.log),
      pool_(max_datagram_bytes),
      can_segment_(can_segment),
      dscp_(dscp),
      joined_(std::make_unique_for_overwrite<std::byte[]>(link::kMaxBurst * kJoinedFrameBytes)),
      spray_sockets_(environment.log, dscp) {
  backlog_.reserve(FrameArena::kBuffers);
}

void Sender::Send(Frames frames) {
  const bool is_lone = frames.size() == 1 && frames[0].entropy == 0 && !has_backlog();
  const Socket* socket = is_lone ? ports_.SocketFor(frames[0]) : nullptr;
  if (socket == nullptr) return SendAny(frames);
  if (WriteOne(*socket, frames[0]) != 0) [[likely]] {
    return pool_.Free(frames[0].buffer);
  }
  backlog_.push_back(link::WithTailCopied(frames[0]));
}

[[gnu::noinline]] void Sender::SendAny(Frames frames) {
  if (has_backlog()) [[unlikely]] {
    RetryBacklog();
  }
  const size_t done = has_backlog() ? 0 : Write(frames);
  for (const link::Outgoing& frame : frames.first(done)) pool_.Free(frame.buffer);
  for (const link::Outgoing& frame : frames.subspan(done)) {
    backlog_.push_back(link::WithTailCopied(frame));
  }
}

void Sender::RetryBacklog() {
  const size_t done = Write(backlog_);
  for (size_t i = 0; i < done; ++i) pool_.Free(backlog_[i].buffer);
  backlog_.erase(backlog_.begin(), backlog_.begin() + static_cast<ptrdiff_t>(done));
}

size_t Sender::Write(Frames frames) {
  size_t done = 0;
  while (done < frames.size()) {
    const Frames rest = frames.subspan(done, std::min(frames.size() - done, link::kMaxBurst));
    const Socket* socket = ports_.SocketFor(rest[0]);
    if (socket == nullptr) [[unlikely]] {
      ports_.CountUnsendable(rest[0]);
      ++done;
      continue;
    }
    size_t length = 1;
    while (
        length < rest.size() && rest[length].source_port == rest[0].source_port &&
        rest[length].entropy == rest[0].entropy &&
        (GoSameWay(rest[length], rest[length - 1]) || ports_.SocketFor(rest[length]) == socket)) {
      ++length;
    }
    const size_t written = rest[0].entropy == 0 ? WriteRun(*socket, rest.first(length))
                                                : WriteSprayed(*socket, rest.first(length));
    if (written == 0) break;
    done += written;
  }
  return done;
}

inline size_t Sender::WriteRun(const Socket& socket, Frames frames) {
  return frames.size() == 1 ? WriteOne(socket, frames[0]) : WriteTrains(socket, frames);
}

// The frames have one entropy, and would otherwise leave by `own`.
size_t Sender::WriteSprayed(const Socket& own, Frames frames) {
  const Socket* socket = spray_sockets_.For(frames[0].entropy);
  if (socket == nullptr || own.gone) return WriteRun(own, frames);
  if (own.name.empty()) return WriteRun(*socket, frames);
  sprayed_.assign(frames.begin(), frames.end());
  for (link::Outgoing& frame : sprayed_) frame.source_host = own.name;
  return WriteRun(*socket, sprayed_);
}

uint16_t Sender::SourcePortFor(const link::Outgoing& frame) {
  const Socket* socket = frame.entropy != 0 ? spray_sockets_.For(frame.entropy) : nullptr;
  return socket != nullptr ? socket->port : frame.source_port;
}

// An IPv6 socket that carries both families takes a sockaddr_in too. For a host that is not known,
// the size is zero, and the kernel says EDESTADDRREQ or EINVAL.
inline socklen_t Sender::Locate(Address destination, os::SocketAddress& address) {
  if (!destination.is_ipv6()) {
    base::Store(reinterpret_cast<std::byte*>(address.get()), os::ToSocketAddress(destination));
    return sizeof(sockaddr_in);
  }
  const base::IpHost* host = hosts_.FindIpv6(destination);
  if (host == nullptr) [[unlikely]] {
    return 0;
  }
  address = os::SocketAddress::AsIpv6(*host, destination.port());
  return sizeof(sockaddr_in6);
}

size_t Sender::WriteOne(const Socket& socket, const link::Outgoing& frame) {
  const bool with_source = NamesSource(socket, frame);
  if (with_source || !HasSocketsClass(frame) || frame.tail.size() > kCopiedTailBytes) {
    const int error = WriteTrain(socket, {&frame, 1}, with_source);
    return error == 0 ? 1 : Recover(socket, {&frame, 1}, error);
  }
  // The cheapest call there is: the kernel has no message header or vector to fetch.
  link::CopyTail(frame);
  os::SocketAddress& to = trains_[0].destination;
  const socklen_t size = Locate(frame.destination, to);
  if (syscall(SYS_sendto, socket.descriptor.get(), frame.buffer.data, SizeOf(frame), 0, &to, size) <
      0) [[unlikely]] {
    return Recover(socket, {&frame, 1}, errno);
  }
  return 1;
}

int Sender::WriteTrain(const Socket& socket, Frames train, bool with_source) {
  joined_bytes_ = 0;
  Describe(train, with_source, pieces_.data(), trains_[0], headers_[0].msg_hdr);
  return syscall(SYS_sendmsg, socket.descriptor.get(), &headers_[0].msg_hdr, 0) < 0 ? errno : 0;
}

size_t Sender::WriteTrains(const Socket& socket, Frames frames) {
  size_t count = 0;
  iovec* pieces = pieces_.data();
  joined_bytes_ = 0;
  for (Frames rest = frames; !rest.empty(); rest = rest.subspan(trains_[count++].length)) {
    pieces = Describe(rest.first(TrainLength(rest)), NamesSource(socket, rest[0]), pieces,
                      trains_[count], headers_[count].msg_hdr);
  }
  const int64_t sent = syscall(SYS_sendmmsg, socket.descriptor.get(), headers_.data(), count, 0);
  if (sent < 0) [[unlikely]] {
    return Recover(socket, frames.first(trains_[0].length), errno);
  }
  if (static_cast<size_t>(sent) == count) [[likely]] {
    return frames.size();
  }
  errors_.Drain(socket);  // The call has swallowed an error, which may have been queued.
  size_t done = 0;
  for (int64_t i = 0; i < sent; ++i) done += trains_[i].length;
  return done;
}

[[gnu::cold]] size_t Sender::Recover(const Socket& socket, Frames train, int error) {
  // A failure can itself raise an ICMP error, so there must be an end.
  constexpr int kMostAttempts = 16;
  const link::Outgoing& first = train[0];
  bool with_source = NamesSource(socket, first);
  for (int attempt = 1, previous = 0; error != 0; ++attempt) {
    if (error == EAGAIN) return 0;
    if (error == ENOBUFS) {  // A full queue has dropped it, as one further on might have.
      counters_.Add(base::Count::kDropLinkSend, train.size());
      break;
    }
    const ErrorQueue::Drained drained = errors_.Drain(socket);
    const bool too_big = error == EMSGSIZE && drained.local_mtu != 0;
    if (too_big) errors_.ReportTooBig(first.destination, socket.port, drained.local_mtu);
    const bool own = too_big || !ErrorQueue::MayComeByIcmp(error) ||
                     (error == previous && !drained.had_icmp) || attempt >= kMostAttempts;
    previous = error;
    if (own && with_source && MayBlameSource(error)) {
      with_source = false;
      previous = 0;
    } else if (own && train.size() == 1) {
      CountFailure(error, socket, first);
      break;
    } else if (own) {
      // The device cannot finish checksums. Any other error may concern only some of the train.
      if (error == EIO) can_segment_ = false;
      size_t done = 0;
      while (done < train.size() && WriteOne(socket, train[done]) != 0) ++done;
      return done;
    }
    error = WriteTrain(socket, train, with_source);
  }
  return train.size();
}

size_t Sender::TrainLength(Frames frames) const {
  const link::Outgoing& first = frames[0];
  const size_t segment_bytes = SizeOf(first);
  const size_t limit =
      can_segment_ && !first.own_frame ? std::min(frames.size(), kMaxTrainSegments) : 1;
  size_t length = 1;
  for (size_t total = segment_bytes; length < limit;) {
    const link::Outgoing& frame = frames[length];
    const size_t size = SizeOf(frame);
    total += size;
    // A train lands on one socket, and another route to the address may be to another shard.
    if (!GoSameWay(frame, first) || frame.route != first.route ||
        frame.ecn_capable != first.ecn_capable || frame.mark != first.mark || size == 0 ||
        size > segment_bytes || total > kMaxTrainBytes) {
      break;
    }
    ++length;
    if (size < segment_bytes) break;  // Only the last may be short.
  }
  return length;
}

iovec Sender::Join(Frames frames) {
  std::byte* const first = joined_.get() + joined_bytes_;
  std::byte* to = first;
  for (const link::Outgoing& frame : frames) {
    base::Copy(to, frame.buffer.data, frame.size);
    base::Copy(to + frame.size, frame.tail.data(), frame.tail.size());
    to += SizeOf(frame);
  }
  joined_bytes_ += to - first;
  return {first, static_cast<size_t>(to - first)};
}

iovec* Sender::Describe(Frames frames, bool with_source, iovec* pieces, Train& train,
                        msghdr& message) {
  train.length = frames.size();
  message = {.msg_name = &train.destination,
             .msg_namelen = Locate(frames[0].destination, train.destination),
             .msg_iov = pieces,
             .msg_control = train.control.data()};
  message.msg_iovlen = ListPieces(frames, pieces) - pieces;
  const bool scattered = frames.size() > 1 && 2 * message.msg_iovlen > frames.size();
  if (scattered && SizeOf(frames[0]) <= kJoinedFrameBytes) {
    *pieces = Join(frames);
    message.msg_iovlen = 1;
  }
  if (frames.size() > 1) {
    AddControl(message, SOL_UDP, UDP_SEGMENT, static_cast<uint16_t>(SizeOf(frames[0])));
  }
  if (!HasSocketsClass(frames[0])) {
    const int ecn = frames[0].ecn_capable ? IPTOS_ECN_ECT0 : 0;
    const bool ipv6 = frames[0].destination.is_ipv6();
    AddControl(message, ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, ipv6 ? IPV6_TCLASS : IP_TOS,
               frames[0].mark.DscpOr(dscp_) << 2U | ecn);
  }
  if (with_source) AddSource(frames[0].source_host, message);
  return pieces + message.msg_iovlen;
}

void Sender::AddSource(Address host, msghdr& message) {
  if (!host.is_ipv6()) {
    AddControl(message, IPPROTO_IP, IP_PKTINFO, in_pktinfo{.ipi_spec_dst = {htonl(host.ipv4())}});
  } else if (const base::IpHost* own = own_hosts_.FindIpv6(host)) {
    AddControl(message, IPPROTO_IPV6, IPV6_PKTINFO,
               in6_pktinfo{std::bit_cast<in6_addr>(own->octets()), own->scope()});
  }
}

void Sender::CountFailure(int error, const Socket& socket, const link::Outgoing& frame) {
  if (!hosts_.Find(frame.destination)) error = EDESTADDRREQ;
  counters_.Add(os::DropReasonFor(error));
  errors_.ReportSendError(error, socket, frame.destination);
  // A probe that is too large for the route is not worth a line.
  if (error == EMSGSIZE || std::exchange(logged_error_, error) == error) return;
  log_(LogLevel::kWarning, "udp: cannot send to " + hosts_.Format(frame.destination) + ": " +
                               std::generic_category().message(error));
}

}  // namespace skua::udp
