#include "udp/sender.h"

#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "link/tail.h"
#include "os/address.h"
#include "os/socket.h"

namespace skua::udp {
namespace {

constexpr size_t kCopiedTailBytes = 256;

size_t SizeOf(const link::Outgoing& frame) { return frame.size + frame.tail.size(); }

// Whether its traffic class is the one that every socket is set to.
bool HasSocketsClass(const link::Outgoing& frame) {
  return frame.ecn_capable && frame.mark.is_default();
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

Sender::Sender(SocketSet& sockets, const link::Environment& environment, size_t max_datagram_bytes,
               bool can_segment, uint8_t dscp)
    : sockets_(sockets),
      counters_(environment.counters),
      log_(environment.log),
      pool_(max_datagram_bytes),
      can_segment_(can_segment),
      dscp_(dscp),
      joined_(std::make_unique_for_overwrite<std::byte[]>(link::kMaxBurst * kJoinedFrameBytes)) {
  backlog_.reserve(FrameArena::kBuffers);
}

void Sender::Send(Frames frames) {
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
    size_t length = 1;
    while (length < rest.size() && rest[length].source_port == rest[0].source_port) ++length;
    const Socket* socket = sockets_.Find(rest[0].source_port);
    if (socket == nullptr) [[unlikely]] {
      counters_.Add(base::Count::kDropLinkSend, length);
      done += length;
      continue;
    }
    const size_t written = length == 1 ? WriteSingly(socket->descriptor.get(), rest.first(1))
                                       : WriteTrains(socket->descriptor.get(), rest.first(length));
    if (written == 0) break;
    done += written;
  }
  return done;
}

size_t Sender::WriteSingly(int socket, Frames frames) {
  for (size_t i = 0; i < frames.size(); ++i) {
    const link::Outgoing& frame = frames[i];
    int64_t result = 0;
    if (HasSocketsClass(frame) && frame.tail.size() <= kCopiedTailBytes) {
      // The cheapest call there is: the kernel has no message header or vector to fetch.
      link::CopyTail(frame);
      const sockaddr_in to = os::ToSocketAddress(frame.destination);
      result = syscall(SYS_sendto, socket, frame.buffer.data, SizeOf(frame), 0, &to, sizeof to);
    } else {
      Describe({&frame, 1}, pieces_.data(), trains_[0], headers_[0].msg_hdr);
      result = syscall(SYS_sendmsg, socket, &headers_[0].msg_hdr, 0);
    }
    if (result < 0) [[unlikely]] {
      if (errno == EAGAIN) return i;
      CountFailure(errno, frame);
    }
  }
  return frames.size();
}

size_t Sender::WriteTrains(int socket, Frames frames) {
  size_t count = 0;
  iovec* pieces = pieces_.data();
  joined_bytes_ = 0;
  for (Frames rest = frames; !rest.empty(); rest = rest.subspan(trains_[count++].length)) {
    pieces =
        Describe(rest.first(TrainLength(rest)), pieces, trains_[count], headers_[count].msg_hdr);
  }
  const int64_t sent = syscall(SYS_sendmmsg, socket, headers_.data(), count, 0);
  if (sent < 0) [[unlikely]] {
    if (errno == EAGAIN) return 0;
    // The device cannot finish checksums. Any other error may concern only some of the train.
    if (errno == EIO) can_segment_ = false;
    return WriteSingly(socket, frames.first(trains_[0].length));
  }
  size_t done = 0;
  for (int64_t i = 0; i < sent; ++i) done += trains_[i].length;
  return done;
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
    if (frame.destination != first.destination || frame.ecn_capable != first.ecn_capable ||
        frame.mark != first.mark || size == 0 || size > segment_bytes || total > kMaxTrainBytes) {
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

iovec* Sender::Describe(Frames frames, iovec* pieces, Train& train, msghdr& message) {
  train.destination = os::ToSocketAddress(frames[0].destination);
  train.length = frames.size();
  message = {.msg_name = &train.destination,
             .msg_namelen = sizeof train.destination,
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
    AddControl(message, IPPROTO_IP, IP_TOS, frames[0].mark.DscpOr(dscp_) << 2U | ecn);
  }
  return pieces + message.msg_iovlen;
}

void Sender::CountFailure(int error, const link::Outgoing& frame) {
  counters_.Add(os::DropReasonFor(error));
  // A probe that is too large for the route is no trouble.
  if (error == EMSGSIZE || std::exchange(logged_error_, error) == error) return;
  log_(LogLevel::kWarning, "udp: cannot send to " + frame.destination.ToString() + ": " +
                               std::generic_category().message(error));
}

}  // namespace skua::udp
