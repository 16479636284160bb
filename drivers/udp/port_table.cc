#include "udp/port_table.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace skua::udp {
namespace {

absl::Status NoPlaceFor(const base::IpHost& host) {
  return absl::ResourceExhaustedError("the table of IPv6 hosts has no place for " +
                                      host.ToString());
}

}  // namespace

PortTable::PortTable(HostView view, SocketSet& sockets, ErrorQueue& errors,
                     const link::Environment& environment, uint8_t dscp)
    : view_(std::move(view)),
      sockets_(sockets),
      errors_(errors),
      environment_(environment),
      service_(dscp << 2U),
      sources_(environment.hosts) {}

// It leaves the epoll set alone, which a forked child shares with its parent.
PortTable::~PortTable() {
  for (const auto& [number, port] : ports_) {
    for (const auto& socket : port->sockets) environment_.hosts.Release(socket->name);
    environment_.hosts.Release(port->published);
  }
}

absl::StatusOr<base::IpHost> PortTable::HostToBind(Address wanted) {
  if (absl::Status followed = FollowAddresses(); !followed.ok()) return followed;
  if (base::IsWildcard(wanted)) {
    const absl::StatusOr<os::AddressChoice> choice = view_.Preferred(wanted.is_ipv6());
    if (!choice.ok()) return choice.status();
    return choice->host;
  }
  const std::optional<base::IpHost> host = environment_.hosts.Find(wanted);
  if (!host) {
    return absl::InvalidArgumentError(
        "cannot bind an IPv6 address that this process does not know");
  }
  if (!view_.Owns(*host)) {
    view_.Doubt();  // The kernel announces a new IPv6 address a moment late.
    if (absl::Status followed = FollowAddresses(); !followed.ok()) return followed;
    if (absl::Status owned = view_.CheckOwns(*host); !owned.ok()) return owned;
  }
  return *host;
}

absl::StatusOr<Address> PortTable::Bind(Address wanted, const link::Share* share) {
  const absl::StatusOr<base::IpHost> host = HostToBind(wanted);
  if (!host.ok()) return host.status();
  if (ports_.find(wanted.port()) != ports_.end()) {
    return absl::AlreadyExistsError(absl::StrCat("port ", wanted.port(), " is in use"));
  }
  auto owned = std::make_unique<Port>();
  Port& port = *owned;
  absl::Cleanup undo = [&] { Close(port); };
  if (share != nullptr) {
    if (share->common == nullptr) share->common = std::make_shared<SharedPort>();
    port.shared = std::static_pointer_cast<SharedPort>(share->common);
    port.shard = share->shard;
  }
  port.per_address = base::IsWildcard(wanted) && view_.is_named();
  port.eager = port.per_address && (wanted.port() != 0 || ports_.size() < kMostEagerFreePorts);
  const bool anywhere = base::IsWildcard(wanted) && !view_.is_named();
  const absl::Status opened = OpenSockets(port, anywhere ? base::IpHost() : *host, wanted.port());
  if (!opened.ok()) return opened;

  const uint16_t number = port.sockets.front()->port;
  const std::optional<Address> published = environment_.hosts.table().Hold(*host, number);
  if (!published) return NoPlaceFor(*host);
  port.published = *published;
  Update(port);
  ports_.try_emplace(number, std::move(owned));
  std::move(undo).Cancel();
  TellSocketSet();
  return *published;
}

absl::Status PortTable::OpenSockets(Port& port, const base::IpHost& host, uint16_t number) {
  // The kernel may pick a port that this link has on another address, or that someone has on
  // another of the interface's. Keeping that socket for now makes it pick a different one.
  Port clashes;
  const absl::Cleanup close_clashes = [&] { Close(clashes); };
  for (;;) {
    if (absl::Status added = AddSocket(port, host, number); !added.ok()) return added;
    const uint16_t chosen = port.sockets.front()->port;
    bool clash = ports_.find(chosen) != ports_.end();
    for (const os::OwnAddress& other : view_.addresses()) {
      if (clash || !port.eager || other.host == host) continue;
      absl::Status added = AddSocket(port, other.host, chosen);
      if (absl::IsResourceExhausted(added)) return added;
      // Any other failure comes again in Update, which warns of it.
      clash = number == 0 && absl::IsAlreadyExists(added);
    }
    if (!clash) return absl::OkStatus();
    clashes.sockets.reserve(clashes.sockets.size() + port.sockets.size());
    std::ranges::move(port.sockets, std::back_inserter(clashes.sockets));
    port.sockets.clear();
  }
}

absl::StatusOr<Socket> PortTable::BindSocket(const Port& port, const base::IpHost& host,
                                             uint16_t number) const {
  if (port.shared != nullptr) return port.shared->Open(port.shard, host, number, service_);
  absl::StatusOr<Socket> opened = Socket::Open(host, service_);
  if (!opened.ok()) return opened;
  if (absl::Status bound = opened->Bind(number); !bound.ok()) return bound;
  return opened;
}

absl::Status PortTable::AddSocket(Port& port, const base::IpHost& host, uint16_t number) {
  absl::StatusOr<Socket> opened = BindSocket(port, host, number);
  if (!opened.ok()) return opened.status();
  auto socket = std::make_unique<Socket>(*std::move(opened));
  port.sockets.reserve(port.sockets.size() + 1);
  if (!host.is_wildcard()) {
    const std::optional<Address> name = environment_.hosts.table().Hold(host, 0);
    if (!name) return NoPlaceFor(host);
    socket->name = *name;
  }
  if (absl::Status added = sockets_.Add(*socket); !added.ok()) {
    environment_.hosts.Release(socket->name);
    return added;
  }
  port.sockets.push_back(std::move(socket));
  return absl::OkStatus();
}

// The port's socket at `host`, opened if need be. Null if it cannot be had.
Socket* PortTable::Extend(Port& port, const base::IpHost& host) {
  for (const auto& socket : port.sockets) {
    if (socket->host == host) return socket.get();
  }
  if (std::ranges::count(port.refused, host) != 0) return nullptr;
  const uint16_t number = port.published.port();
  if (const absl::Status added = AddSocket(port, host, number); !added.ok()) {
    port.refused.push_back(host);
    environment_.log(
        LogLevel::kWarning,
        absl::StrCat("udp: not listening on ", host.ToString(number), ": ", added.message()));
    return nullptr;
  }
  TellSocketSet();
  return port.sockets.back().get();
}

void PortTable::Close(Socket& socket) {
  environment_.counters.Add(base::Count::kDropLinkOverrun, socket.UntoldOverruns());
  sockets_.Remove(socket);
  environment_.hosts.Release(socket.name);
}

void PortTable::Close(Port& port) {
  for (const auto& socket : port.sockets) Close(*socket);
  port.sockets.clear();
  environment_.hosts.Release(std::exchange(port.published, {}));
}

void PortTable::Unbind(uint16_t number) {
  const auto found = ports_.find(number);
  if (found == ports_.end()) return;
  Close(*found->second);
  ports_.erase(number);
  last_number_ = UINT32_MAX;
  TellSocketSet();
}

void PortTable::TellSocketSet() {
  sockets_.SetOnlyPort(ports_.size() == 1 ? &ports_.begin()->second->sockets : nullptr);
}

void PortTable::Update(Port& port) {
  port.only = {};
  for (const auto& socket : port.sockets) {
    socket->gone = !socket->name.empty() && !view_.Owns(socket->host);
  }
  Socket& first = *port.sockets.front();
  if (!port.per_address) {
    for (const bool ipv6 : {false, true}) {
      if (first.Carries(ipv6) && !first.gone) port.only[ipv6 ? 1 : 0] = &first;
    }
    return;
  }
  std::erase_if(port.sockets, [&](const std::unique_ptr<Socket>& socket) {
    if (!socket->gone || socket.get() == &first) return false;
    Close(*socket);
    return true;
  });
  port.refused.clear();
  std::array<size_t, 2> counts{};
  for (const os::OwnAddress& address : view_.addresses()) {
    const size_t family = address.host.is_ipv6() ? 1 : 0;
    const bool wanted = port.eager || address.host == first.host;
    Socket* socket = wanted ? Extend(port, address.host) : nullptr;
    port.only[family] = ++counts[family] == 1 ? socket : nullptr;
  }
}

absl::Status PortTable::FollowAddresses() {
  const absl::StatusOr<bool> changed = view_.Refresh();
  if (!changed.ok() || !*changed) return changed.status();
  sources_.Forget();
  for (const auto& [number, port] : ports_) Update(*port);
  TellSocketSet();
  return absl::OkStatus();
}

Socket* PortTable::Choose(Port& port, const link::Outgoing& frame) {
  const bool ipv6 = frame.destination.is_ipv6();
  if (!port.per_address) {
    Socket& socket = *port.sockets.front();
    if (!socket.Carries(ipv6)) return nullptr;
    // The address was gone at the last look, but may be back. IPv6 would send without complaint.
    errors_.Report({frame.destination, socket.port, link::Trouble::Kind::kNoOwnAddress});
    return &socket;
  }
  if (!frame.source_host.empty() && frame.source_host.is_ipv6() == ipv6) {
    if (Socket* socket = FindSocket(port, frame.source_host)) return socket;
  }
  return FindSocket(port, sources_.For(view_, frame.destination));
}

Socket* PortTable::FindSocket(Port& port, Address host) {
  for (const auto& socket : port.sockets) {
    if (socket->name == host) return socket->gone ? nullptr : socket.get();
  }
  for (const os::OwnAddress& address : view_.addresses()) {
    if (environment_.hosts.table().Name(address.host, 0) == host) return Extend(port, address.host);
  }
  return nullptr;
}

std::optional<base::IpHost> PortTable::SourceFor(uint16_t number, Address destination) {
  const Socket* socket = SocketFor({.destination = destination, .source_port = number});
  if (socket == nullptr) return std::nullopt;
  if (!socket->name.empty()) return socket->host;
  const std::optional<base::IpHost> far = environment_.hosts.Find(destination);
  if (!far) return std::nullopt;
  const absl::StatusOr<os::Route> route = os::FindRoute(*far);
  return route.ok() ? route->source : std::nullopt;
}

void PortTable::CountUnsendable(const link::Outgoing& frame) {
  if (ports_.find(frame.source_port) == ports_.end()) {
    environment_.counters.Add(base::Count::kDropLinkSend);
    return;
  }
  environment_.counters.Add(base::Count::kDropNoRoute);
  errors_.Report({frame.destination, frame.source_port, link::Trouble::Kind::kNoOwnAddress});
}

link::Trouble::Kind PortTable::Refine(const link::Trouble& trouble) const {
  using Kind = link::Trouble::Kind;
  if (trouble.kind == Kind::kTooBig || trouble.kind == Kind::kNoListener) return trouble.kind;
  if (view_.is_down()) return Kind::kLinkDown;
  const auto found = ports_.find(trouble.source_port);
  if (found == ports_.end() || found->second->per_address) return trouble.kind;
  return found->second->sockets.front()->gone ? Kind::kNoOwnAddress : trouble.kind;
}

}  // namespace skua::udp
