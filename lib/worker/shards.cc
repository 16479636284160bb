#include "worker/shards.h"

#include <sys/stat.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "os/process_local.h"
#include "wire/shards.h"
#include "worker/relay_link.h"

namespace skua::worker {
namespace {

// Where a shard takes what is handed over to it.
struct Inbox {
  std::mutex mutex;
  RelayLink* relay = nullptr;  // Null while the shard is not open.
  uint16_t port = 0;
};

struct ShardGroup {
  bool IsAt(Address address) const { return address == wanted || address == published; }

  std::string place;  // The device, and the network namespace in which it was opened.
  Address wanted;     // As the first shard asked for it, with the port that it got.
  Address published;
  std::vector<Inbox> inboxes;
  bool keyed = false;
  size_t open = 0;
  std::shared_ptr<void> of_driver;
};

// The mutex covers opening and closing, and all of a group that changes then.
struct ShardGroups {
  std::recursive_mutex mutex;  // An open that fails closes its shard.
  std::list<ShardGroup> all;
};

constinit os::ProcessLocal<ShardGroups> shard_groups;

std::string PlaceOf(const std::string& device) {
  struct stat network {};
  stat("/proc/thread-self/ns/net", &network);
  return absl::StrCat(network.st_ino, " ", device);
}

void EraseIfUnused(ShardGroups& groups) {
  groups.all.remove_if([](const ShardGroup& group) { return group.open == 0; });
}

// An endpoint's place in its group. Its port owns it.
class ShardMember final : public message::PortOwner {
 public:
  ShardMember(Core& core, packet::Port& port, ShardGroup& group, size_t index)
      : core_(core), port_(port), group_(group), index_(index) {
    ++group_.open;
  }
  ShardMember(const ShardMember&) = delete;
  ShardMember& operator=(const ShardMember&) = delete;

  ~ShardMember() {
    ShardGroups& groups = shard_groups.Get();
    const std::lock_guard lock(groups.mutex);
    if (relay_port_ != 0) {
      SetInbox(nullptr);
      relay_device().Unbind(relay_port_);
    }
    --group_.open;
    EraseIfUnused(groups);
  }

  absl::Status OpenInbox(RelayLink& relay) {
    const absl::StatusOr<Address> bound = relay_device().Bind(group_.published, *this);
    if (!bound.ok()) return bound.status();
    relay_port_ = bound->port();
    SetInbox(&relay);
    return absl::OkStatus();
  }

  // Whether another shard has taken the frame. We answer for those that are not open.
  bool PassOn(const link::Incoming& frame) {
    if (port_.link().places_hellos && wire::IsForAnyShard(frame.payload)) return false;
    const auto header = base::Load<wire::Header>(frame.payload.data());
    const size_t count = group_.inboxes.size();
    if (header.type() != wire::PacketType::kReset || header.ack.value() != 0) {
      return HandOver(frame, wire::ShardFor(frame.payload, count));
    }
    // Its sender does not know which of our connections it ends, or which shard has knocked.
    if (header.connection != 0 && port_.SendsTo(header.connection, frame.source)) return false;
    for (size_t index = 0; index < count; ++index) HandOver(frame, index);
    return false;
  }

  void OnFrames(std::span<const link::Incoming> frames, base::Time now) override {
    for (const link::Incoming& frame : frames) port_.ReceiveHandedOver(frame, now);
  }

 private:
  message::Device& relay_device() const { return *core_.KnownDevice(RelayLink::kDeviceName); }

  void SetInbox(RelayLink* relay) {
    Inbox& inbox = group_.inboxes[index_];
    const std::lock_guard lock(inbox.mutex);
    inbox.relay = relay;
    inbox.port = relay_port_;
  }

  bool HandOver(const link::Incoming& frame, size_t index) {
    if (index == index_) return false;
    Inbox& inbox = group_.inboxes[index];
    const std::lock_guard lock(inbox.mutex);
    if (inbox.relay == nullptr) return false;
    const bool fits = inbox.relay->Deliver(frame, inbox.port, core_.hosts()).has_value();
    port_.counters().Add(fits ? base::Count::kLinkHandedOver : base::Count::kDropLinkOverrun);
    return true;
  }

  Core& core_;
  packet::Port& port_;
  ShardGroup& group_;
  const size_t index_;
  uint16_t relay_port_ = 0;
};

absl::Status CheckFits(const ShardGroup& group, Shard shard, bool keyed) {
  if (keyed != group.keyed) {
    return absl::InvalidArgumentError(absl::StrCat("the shards of ", group.published.ToString(),
                                                   group.keyed ? " have keys" : " have no keys",
                                                   ": give keys to all or to none"));
  }
  if (shard.count != group.inboxes.size()) {
    return absl::InvalidArgumentError(absl::StrCat(group.published.ToString(), " has ",
                                                   group.inboxes.size(), " shards, not ",
                                                   shard.count, ": give each the same count"));
  }
  if (group.inboxes[shard.index].relay == nullptr) return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat("shard ", shard.index, " of ",
                                               group.published.ToString(),
                                               " is in use: give each its own index"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<message::Endpoint>> OpenShard(Core& core, Address wanted,
                                                             std::string_view device, Shard shard,
                                                             crypto::SharedKeyring keys) {
  if (shard.index >= shard.count || shard.count > kMaxShards) {
    return absl::InvalidArgumentError(absl::StrCat("there is no shard ", shard.index, " of ",
                                                   shard.count, ": the count must be from 1 to ",
                                                   kMaxShards, ", and the index below it"));
  }
  const absl::StatusOr<RelayLink*> relay = RelayLink::Of(core);
  if (!relay.ok()) return relay.status();
  const absl::StatusOr<message::Device*> found = core.FindDevice(device);
  if (!found.ok()) return found.status();
  const bool keyed = keys != nullptr || core.KeysOf(**found) != nullptr;
  const std::string place = PlaceOf(device.empty() ? core.first_device() : std::string(device));

  ShardGroups& groups = shard_groups.Get();
  const std::lock_guard lock(groups.mutex);
  const absl::Cleanup tidy = [&] { EraseIfUnused(groups); };
  auto group = std::ranges::find_if(
      groups.all, [&](const ShardGroup& each) { return each.place == place && each.IsAt(wanted); });
  if (group == groups.all.end()) {
    group = groups.all.insert(group, {.place = place,
                                      .wanted = wanted,
                                      .inboxes = std::vector<Inbox>(shard.count),
                                      .keyed = keyed});
  }
  if (absl::Status fits = CheckFits(*group, shard, keyed); !fits.ok()) return fits;

  const link::Share share = {shard, group->of_driver};
  auto endpoint = core.OpenEndpoint(group->wanted, device, &share, std::move(keys));
  if (!endpoint.ok()) return endpoint;
  if (group->open == 0) {
    group->published = (*endpoint)->address();
    group->wanted = wanted.WithPort(group->published.port());
  }
  packet::Port& port = (*endpoint)->port();
  port.set_shard(shard);
  const auto member = std::make_shared<ShardMember>(core, port, *group, shard.index);
  port.SetStrangerHook([member](const link::Incoming& frame) { return member->PassOn(frame); });
  if (absl::Status opened = member->OpenInbox(**relay); !opened.ok()) return opened;
  return endpoint;
}

}  // namespace skua::worker
