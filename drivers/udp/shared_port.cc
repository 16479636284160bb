#include "udp/shared_port.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/best_effort.h"
#include "os/socket.h"
#include "os/system_error.h"
#include "wire/shards.h"

namespace skua::udp {
namespace {

// At least one shard is open.
std::vector<sock_filter> SteeringProgram(const std::vector<bool>& open) {
  using wire::PacketType;
  using wire::VersionAndType;
  constexpr uint16_t kLoadByte = BPF_LD | BPF_B | BPF_ABS;
  constexpr uint16_t kIfEqual = BPF_JMP | BPF_JEQ | BPF_K;
  constexpr uint16_t kSkip = BPF_JMP | BPF_JA;
  const auto count = static_cast<uint32_t>(open.size());
  // Each skip leads to the division.
  std::vector<sock_filter> program = {
      {kLoadByte, 0, 0, wire::kTypeAt},
      {kIfEqual, 0, 6, VersionAndType(PacketType::kHello)},
      {kLoadByte, 0, 0, wire::kShardFlagsAt},
      {BPF_JMP | BPF_JSET | BPF_K, 0, 2, wire::ShardNames::kHasAcceptor},
      {kLoadByte, 0, 0, wire::kNamedShardAt},
      {kSkip, 0, 0, 12},
      {BPF_LD | BPF_H | BPF_ABS, 0, 0, wire::kIncarnationAt},
      {kSkip, 0, 0, 10},
      {kIfEqual, 0, 2, VersionAndType(PacketType::kChallenge)},
      {kLoadByte, 0, 0, wire::kShardOfChallengeAt},
      {kSkip, 0, 0, 7},
      {kIfEqual, 0, 2, VersionAndType(PacketType::kConfirm)},
      {kLoadByte, 0, 0, wire::kShardOfConfirmAt},
      {kSkip, 0, 0, 4},
      {kIfEqual, 0, 2, VersionAndType(PacketType::kReset)},
      {kLoadByte, 0, 0, wire::kShardOfResetAt},
      {kSkip, 0, 0, 1},
      {kLoadByte, 0, 0, wire::kShardOfIdAt},
      {BPF_ALU | BPF_MOD | BPF_K, 0, 0, count},
  };
  for (uint32_t index = 0; index < count; ++index) {
    uint32_t next = index;
    while (!open[next]) next = (next + 1) % count;
    if (next == index) continue;
    program.push_back({kIfEqual, 0, 1, index});
    program.push_back({BPF_RET | BPF_K, 0, 0, next});
  }
  program.push_back({BPF_RET | BPF_A, 0, 0, 0});
  return program;
}

absl::Status Steer(const Socket& any, const std::vector<bool>& open) {
  if (open.size() == 1) return absl::OkStatus();  // The kernel has made no group.
  std::vector<sock_filter> program = SteeringProgram(open);
  const sock_fprog filter{static_cast<uint16_t>(program.size()), program.data()};
  if (setsockopt(any.descriptor.get(), SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &filter,
                 sizeof filter) == 0) {
    return absl::OkStatus();
  }
  return os::SystemError("steer datagrams to their shards", errno);
}

}  // namespace

class SharedPort::Lease {
 public:
  Lease(std::shared_ptr<SharedPort> port, std::list<Group>::iterator group, size_t index)
      : port_(std::move(port)), group_(group), index_(index) {
    group_->taken[index_] = true;
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  ~Lease() {
    const std::lock_guard lock(port_->mutex_);
    group_->taken[index_] = false;
    if (std::ranges::count(group_->taken, true) == 0) {
      port_->groups_.erase(group_);
      return;
    }
    // If this fails, newcomers who are due to this shard go unanswered until it is back.
    base::BestEffort([&] { Steer(group_->sockets.front(), group_->taken).IgnoreError(); });
  }

 private:
  const std::shared_ptr<SharedPort> port_;
  const std::list<Group>::iterator group_;
  const size_t index_;
};

absl::StatusOr<SharedPort::Group> SharedPort::BindGroup(size_t count, const base::IpHost& host,
                                                        uint16_t number, uint8_t service) {
  Group group = {.host = host, .taken = std::vector<bool>(count)};
  for (size_t index = 0; index < count; ++index) {
    absl::StatusOr<Socket> socket = Socket::Open(host, service);
    if (!socket.ok()) return socket.status();
    absl::Status status = index == 0 ? socket->Bind(number) : absl::OkStatus();
    if (status.ok() && count > 1 &&
        !os::SetSocketOption(socket->descriptor.get(), SOL_SOCKET, SO_REUSEPORT, 1)) {
      return os::SystemError("share a port", errno);
    }
    if (index != 0) status = socket->Bind(group.sockets.front().port);
    if (!status.ok()) return status;
    group.sockets.push_back(*std::move(socket));
  }
  return group;
}

absl::StatusOr<Socket> SharedPort::Open(Shard shard, const base::IpHost& host, uint16_t number,
                                        uint8_t service) {
  Socket socket;  // Its lease takes the lock when it ends.
  const std::lock_guard lock(mutex_);
  auto group = std::ranges::find_if(groups_, [&](const Group& each) {
    return each.host == host && each.sockets.front().port == number;
  });
  if (group == groups_.end()) {
    absl::StatusOr<Group> bound = BindGroup(shard.count, host, number, service);
    if (!bound.ok()) return bound.status();
    group = groups_.insert(group, *std::move(bound));
  }
  socket.lease = std::make_shared<Lease>(shared_from_this(), group, shard.index);
  const Socket& kept = group->sockets[shard.index];
  socket.descriptor = os::Descriptor(fcntl(kept.descriptor.get(), F_DUPFD_CLOEXEC, 0));
  if (!socket.descriptor.valid()) return os::SystemError("open a socket", errno);
  if (absl::Status steered = Steer(kept, group->taken); !steered.ok()) return steered;
  socket.port = kept.port;
  socket.family = kept.family;
  socket.host = kept.host;
  socket.overruns = kept.UntoldOverruns();
  return socket;
}

}  // namespace skua::udp
