#include "worker/port_switch.h"

#include <algorithm>
#include <functional>
#include <new>
#include <optional>

#include "wire/packet.h"

namespace skua::worker {
namespace {

template <typename Map, typename Key>
auto GuestIn(const Map& map, Key key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : std::to_address(found->second);
}

}  // namespace

PortSwitch::PortSwitch(Core& core, RelayLink& relay, message::Endpoint& endpoint)
    : core_(core), relay_(relay), endpoint_(endpoint), port_(endpoint.address().port()) {
  endpoint_.port().SetStrangerHook([this](const link::Incoming& frame) { return Forward(frame); });
}

PortSwitch::~PortSwitch() {
  endpoint_.port().SetStrangerHook(nullptr);
  // The last words of guests, in both batches, while the port is still bound.
  relay_.SendForGuests(core_.Now());
  relay_.SendForGuests(core_.Now());
}

void PortSwitch::AddGuest(uint64_t ticket, RelayLink& relay, message::Endpoint& endpoint) {
  auto guest = std::make_unique<Guest>();
  guest->relay = &relay;
  guest->port = endpoint.address().port();
  endpoint.port().set_outer_port(port_);
  RelayLink::Uplink uplink = {
      .host = &relay_,
      .host_port = port_,
      .on_batch = [this, &guest = *guest, &port = endpoint.port()](uint64_t batch) {
        if (guest.sweep_due.load(std::memory_order_relaxed)) Sweep(guest, port, batch);
      }};
  const std::lock_guard lock(mutex_);
  by_ticket_.try_emplace(ticket, std::move(guest));
  relay.Connect(endpoint.address().port(), std::move(uplink));
}

void PortSwitch::RemoveGuest(uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  const Guest* const guest = GuestIn(by_ticket_, ticket);
  if (guest == nullptr) return;
  for (const auto& [ids, batch] : guest->routes) Unindex(*guest, ids);
  by_ticket_.erase(ticket);
}

bool PortSwitch::Forward(const link::Incoming& frame) try {
  const auto header = base::Load<wire::Header>(frame.payload.data());
  const wire::PacketType type = header.type();
  const base::Bytes body = frame.payload.subspan(wire::kHeaderBytes);
  const std::lock_guard lock(mutex_);
  Guest* guest = nullptr;
  wire::Handshake terms;
  if (type == wire::PacketType::kHello || type == wire::PacketType::kConfirm) {
    if (body.size() < sizeof terms) return false;
    terms = base::Load<wire::Handshake>(body.data());
    guest = GuestIn(by_ticket_, terms.initiator.incarnation);
  } else {
    guest = GuestIn(type == wire::PacketType::kReset ? by_remote_id_ : by_id_, header.connection);
  }
  if (guest == nullptr) return false;
  // Anyone who sees a ticket can use it, and a confirmation leaves a route behind.
  if (type == wire::PacketType::kConfirm && !endpoint_.port().Admits(frame, core_.engine().now())) {
    return true;
  }

  const std::optional<uint64_t> batch = guest->relay->Deliver(frame, guest->port, core_.hosts());
  core_.engine().counters().Add(batch ? base::Count::kLinkRelayed : base::Count::kDropLinkOverrun);
  // No handshake has the id zero, which all of them carry in their header.
  if (batch && type == wire::PacketType::kConfirm && terms.acceptor.connection != 0) {
    const Ids ids(terms.acceptor.connection, terms.initiator.connection);
    guest->routes[ids] = *batch;
    Index(*guest, ids);
    if (guest->routes.size() >= guest->sweep_at) guest->sweep_due = true;
  }
  return true;
} catch (const std::bad_alloc&) {
  return true;  // As good as lost.
}

void PortSwitch::Sweep(Guest& guest, const packet::Port& port, uint64_t batch) {
  const std::lock_guard lock(mutex_);
  for (auto route = guest.routes.begin(); route != guest.routes.end();) {
    const auto [ids, confirmed_in] = *route;
    if (confirmed_in >= batch || port.HasConnection(ids.first, ids.second)) {
      ++route;
    } else {
      Unindex(guest, ids);
      guest.routes.erase(route++);
    }
  }
  // A false confirmation may have shared an id with a true one.
  for (const auto& [ids, confirmed_in] : guest.routes) Index(guest, ids);
  guest.sweep_at = std::max(kFewestToSweep, 2 * guest.routes.size());
  guest.sweep_due = false;
}

// An id stays with the guest that had it first.
void PortSwitch::Index(Guest& guest, Ids ids) {
  by_id_.try_emplace(ids.first, &guest);
  by_remote_id_.try_emplace(ids.second, &guest);
}

void PortSwitch::Unindex(const Guest& guest, Ids ids) {
  if (GuestIn(by_id_, ids.first) == &guest) by_id_.erase(ids.first);
  if (GuestIn(by_remote_id_, ids.second) == &guest) by_remote_id_.erase(ids.second);
}

}  // namespace skua::worker
