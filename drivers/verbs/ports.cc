#include "verbs/ports.h"

#include <sys/epoll.h>

#include <algorithm>
#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "os/system_error.h"

namespace skua::verbs {

Ports::~Ports() {
  for (const auto& [number, port] : ports_) environment_.hosts.Release(port.published);
}

absl::StatusOr<Address> Ports::Bind(Address wanted, const link::Share* share) {
  // A port that is free on one host may be taken on the next.
  constexpr int kAttempts = 64;
  const absl::StatusOr<const OwnHost*> own = HostToPublish(wanted);
  if (!own.ok()) return own.status();
  if (IsBound(wanted.port())) {
    return absl::AlreadyExistsError((*own)->host.ToString(wanted.port()) + " is in use");
  }
  absl::Status status;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Port port{.wildcard = base::IsWildcard(wanted)};
    if (share != nullptr) {
      if (share->common == nullptr)
        share->common = std::make_shared<SharedPort>(share->shard.count);
      port.shared = std::static_pointer_cast<SharedPort>(share->common);
      port.shard = share->shard.index;
    }
    absl::Cleanup undo = [&] {
      for (const NoticeSocket& socket : port.sockets) Unwatch(socket);
    };
    if (status = Listen(port, **own, wanted.port()); !status.ok()) return status;
    const Address published = port.published = port.sockets.front().local();
    status = IsBound(published.port()) ? absl::AlreadyExistsError("no free port was found")
                                       : ListenOnTheRest(port);
    if (absl::IsAlreadyExists(status) && wanted.port() == 0) continue;
    if (!status.ok()) return status;
    if (!environment_.hosts.table().Hold((*own)->host, 0)) {
      return absl::ResourceExhaustedError("the table of IPv6 hosts is full");
    }
    std::move(undo).Cancel();
    if (share != nullptr) {
      port.shared->SetOpen(port.shard, true);
      shard_ports_.push_back(published.port());
    }
    ports_.try_emplace(published.port(), std::move(port));
    ++epoch_;
    return published;
  }
  return status;
}

absl::StatusOr<const OwnHost*> Ports::HostToPublish(Address wanted) const {
  const std::span<const OwnHost> hosts = device_.hosts();
  if (base::IsWildcard(wanted)) {
    const auto best = std::ranges::find_if(
        hosts, [&](const OwnHost& own) { return own.name.is_ipv6() && wanted.is_ipv6(); });
    return best != hosts.end() ? &*best : &hosts.front();
  }
  if (const OwnHost* own = device_.FindHost(wanted)) return own;
  const std::optional<base::IpHost> host = environment_.hosts.Find(wanted);
  std::string message = absl::StrCat(host ? host->ToString() : "that host",
                                     " is not the address of this link, which has");
  for (const OwnHost& own : hosts) absl::StrAppend(&message, " ", own.host.ToString());
  return absl::InvalidArgumentError(message);
}

absl::Status Ports::Listen(Port& port, const OwnHost& own, uint16_t number) const {
  auto socket = port.shared != nullptr
                    ? port.shared->Open(own.host, number, environment_.hosts, troubles_)
                    : NoticeSocket::Open(own.host, number, environment_.hosts, troubles_);
  if (!socket.ok()) return socket.status();
  epoll_event event{.events = EPOLLIN, .data = {.u64 = NumberOf(*socket)}};
  if (epoll_ctl(epoll_, EPOLL_CTL_ADD, socket->descriptor(), &event) != 0) {
    return os::SystemError("watch a socket", errno);
  }
  port.sockets.push_back(*std::move(socket));
  return absl::OkStatus();
}

absl::Status Ports::ListenOnTheRest(Port& port) const {
  absl::Status status;
  if (!port.wildcard) return status;
  const uint16_t number = port.published.port();
  for (const OwnHost& own : device_.hosts()) {
    if (std::ranges::count(port.sockets, own.name.WithPort(number), &NoticeSocket::local) == 0) {
      status.Update(Listen(port, own, number));
    }
  }
  return status;
}

// Closing would not do while a forked child or another shard has the socket too.
void Ports::Unwatch(const NoticeSocket& socket) const {
  epoll_ctl(epoll_, EPOLL_CTL_DEL, socket.descriptor(), nullptr);
}

void Ports::Unbind(uint16_t port) {
  const auto found = ports_.find(port);
  if (found == ports_.end()) return;
  for (const NoticeSocket& socket : found->second.sockets) Unwatch(socket);
  environment_.hosts.Release(found->second.published);
  if (std::erase(shard_ports_, port) != 0)
    found->second.shared->SetOpen(found->second.shard, false);
  ports_.erase(found);
}

Address Ports::HostOf(uint16_t port) const {
  const auto found = ports_.find(port);
  if (found == ports_.end() || found->second.wildcard) return {};
  return found->second.published.WithPort(0);
}

absl::Status Ports::FollowHosts() {
  ++epoch_;
  absl::Status status;
  for (auto& entry : ports_) {
    Port& port = entry.second;
    // The published one stays reserved, for when it comes back.
    std::erase_if(port.sockets, [&](const NoticeSocket& socket) {
      if (socket.local() == port.published || device_.FindHost(socket.local()) != nullptr) {
        return false;
      }
      Unwatch(socket);
      return true;
    });
    status.Update(ListenOnTheRest(port));
  }
  return status;
}

void Ports::Tell(Address local, const base::IpHost& host, uint16_t port,
                 const Notice& notice) const {
  const auto found = ports_.find(local.port());
  if (found == ports_.end()) return;
  for (const NoticeSocket& socket : found->second.sockets) {
    if (socket.local() == local) socket.Send(host, port, notice.Encode());
  }
}

std::vector<Heard> Ports::TakeAnswers() const {
  std::vector<Heard> answers;
  for (const uint16_t number : shard_ports_) {
    const Port& port = ports_.find(number)->second;
    port.shared->TakeAnswers(port.shard, answers);
  }
  return answers;
}

std::optional<Heard> Ports::Read(uint64_t number, bool has_errors) const {
  const auto found = ports_.find(static_cast<uint16_t>(number));
  if (found == ports_.end()) return std::nullopt;
  const auto socket = std::ranges::find(found->second.sockets, number, &NumberOf);
  if (socket == found->second.sockets.end()) return std::nullopt;
  if (has_errors) socket->ReadErrors();
  std::array<std::byte, Notice::kBytes + 1> bytes;
  const auto received = socket->Receive(bytes);
  if (!received) return std::nullopt;
  if (const auto notice = Notice::Parse(std::span(bytes).first(received->first))) {
    const Heard heard = {socket->local(), received->second, *notice};
    const Port& port = found->second;
    if (port.shared != nullptr && !notice->question) port.shared->PassOn(port.shard, heard);
    return heard;
  }
  environment_.counters.Add(base::Count::kDropForeignFrame);
  return std::nullopt;
}

}  // namespace skua::verbs
