#include "base/host_table.h"

#include <pthread.h>
#include <sys/auxv.h>

#include <new>
#include <unordered_map>

#include "absl/strings/str_cat.h"
#include "base/intrusive_list.h"

namespace skua::base {

struct HostTable::Entries {
  // While it is not held, it is on the list of its origin, where the first is the oldest.
  struct Entry : ListNode<Entry> {
    uint64_t name = 0;
    IpHost host;
    uint32_t holds = 0;
    Origin origin = Origin::kMet;
  };

  void Unlist(Entry& entry) {
    if (entry.holds != 0) return;
    List<Entry>::Remove(entry);
    met_count -= entry.origin == Origin::kMet ? 1 : 0;
  }

  void Relist(Entry& entry) {
    if (entry.holds != 0) return;
    (entry.origin == Origin::kMet ? met : given).PushBack(entry);
    met_count += entry.origin == Origin::kMet ? 1 : 0;
  }

  bool ForgetOldest() {
    Entry* oldest = met.empty() ? given.front() : met.front();
    if (oldest == nullptr) return false;
    Unlist(*oldest);
    by_name.erase(uint64_t{oldest->name});
    return true;
  }

  List<Entry> met;
  List<Entry> given;
  size_t met_count = 0;
  std::unordered_map<uint64_t, Entry> by_name;
};

namespace {

uint64_t NameOf(Address address) { return WithAlias(address, 0).WithPort(0).key(); }

// Never destroyed, since threads may outlive the exit handlers.
alignas(HostTable) constinit std::array<std::byte, sizeof(HostTable)> process_storage{};
constinit HostTable* process_table = nullptr;
constinit pthread_once_t process_once = PTHREAD_ONCE_INIT;

}  // namespace

HostTable& HostTable::OfProcess() {
  pthread_once(&process_once, [] {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel's random bytes for this process.
    const auto* random = reinterpret_cast<const std::byte*>(getauxval(AT_RANDOM));
    process_table = new (process_storage.data()) HostTable(Load<Secret>(random));
    const auto unlock = [] { process_table->mutex_.unlock(); };
    pthread_atfork([] { process_table->mutex_.lock(); }, unlock, unlock);
  });
  return *process_table;
}

HostTable::HostTable(const Secret& secret, size_t most_hosts, size_t most_met)
    : keys_{KeyedHash(secret, {0}), KeyedHash(secret, {1}), KeyedHash(secret, {2}) | 1U},
      most_hosts_(most_hosts),
      most_met_(most_met) {}

HostTable::~HostTable() = default;

std::optional<Address> HostTable::Intern(const IpHost& host, uint16_t port, Origin origin) {
  return Enter(host, port, origin, /*holds=*/0);
}

std::optional<Address> HostTable::Hold(const IpHost& host, uint16_t port) {
  return Enter(host, port, Origin::kMet, /*holds=*/1);
}

std::optional<Address> HostTable::Enter(const IpHost& host, uint16_t port, Origin origin,
                                        uint32_t holds) {
  const Address address = Name(host, port);
  if (!host.is_ipv6() || host.is_wildcard()) return address;
  const std::lock_guard lock(mutex_);
  if (entries_ == nullptr) entries_ = std::make_unique<Entries>();
  auto found = entries_->by_name.find(NameOf(address));
  if (found == entries_->by_name.end()) {
    if (entries_->by_name.size() >= most_hosts_ && !entries_->ForgetOldest()) return std::nullopt;
    found = entries_->by_name.try_emplace(NameOf(address)).first;
    found->second.name = found->first;
    found->second.host = host;
  } else if (found->second.host == host) {
    entries_->Unlist(found->second);
  } else {
    return std::nullopt;
  }
  Entries::Entry& entry = found->second;
  entry.holds += holds;
  if (origin == Origin::kGiven) entry.origin = origin;
  entries_->Relist(entry);
  if (entries_->met_count > most_met_) entries_->ForgetOldest();
  return address;
}

void HostTable::Release(Address address) {
  if (!address.is_ipv6() || IsWildcard(address)) return;
  const std::lock_guard lock(mutex_);
  Entries::Entry& entry = entries_->by_name.at(NameOf(address));
  --entry.holds;
  entries_->Relist(entry);
  if (entries_->met_count > most_met_) entries_->ForgetOldest();
}

std::optional<IpHost> HostTable::Find(Address address) const {
  if (!address.is_ipv6()) return IpHost::FromIpv4(address.ipv4()).WithShard(ShardOfIpv4(address));
  if (IsWildcard(address)) return IpHost();
  const std::lock_guard lock(mutex_);
  if (entries_ == nullptr) return std::nullopt;
  const auto found = entries_->by_name.find(NameOf(address));
  if (found == entries_->by_name.end()) return std::nullopt;
  return found->second.host;
}

std::string HostTable::Format(Address address) const {
  const std::optional<IpHost> host = Find(address);
  return host ? host->ToString(address.port()) : absl::StrCat("[unknown]:", address.port());
}

size_t HostTable::size() const {
  const std::lock_guard lock(mutex_);
  return entries_ != nullptr ? entries_->by_name.size() : 0;
}

}  // namespace skua::base
