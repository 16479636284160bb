// A worker's regions, and the writes, reads and atomics that peers aim at them.
//
// Key, range and rights are checked before anything is touched. A request runs once, because it is
// a record in a stream; what it fetched is kept in a notice until that is acknowledged.

#ifndef SKUA_MESSAGE_RMA_REMOTE_ACCESS_H_
#define SKUA_MESSAGE_RMA_REMOTE_ACCESS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/counters.h"
#include "base/keyed_hash.h"
#include "base/pointer_table.h"
#include "link/link.h"
#include "message/bulk/transfers.h"
#include "message/match/channel.h"
#include "message/outcome.h"
#include "message/region.h"
#include "message/send/outbound_table.h"
#include "wire/record.h"

namespace skua::message {

class RemoteAccess {
 public:
  RemoteAccess(OutboundTable& outbound, Transfers& transfers, base::Counters& counters,
               base::SecretStream& random)
      : outbound_(outbound), transfers_(transfers), counters_(counters), random_(random) {}
  RemoteAccess(const RemoteAccess&) = delete;
  RemoteAccess& operator=(const RemoteAccess&) = delete;
  ~RemoteAccess();

  absl::StatusOr<Region*> Open(const RegionOptions& options);
  void Close(Region& region);
  bool has_regions() const { return !regions_.empty(); }

  // The link is offered the memory of every region, from now on.
  void AddLink(link::Link& link);

  Outcome Write(const Origin& origin, const Channel& channel, const wire::ParsedRecord& record);
  Outcome Read(const Origin& origin, const Channel& channel, const wire::ParsedRecord& record);
  Outcome Apply(const Origin& origin, const Channel& channel, const wire::ParsedRecord& record);

  // Every byte of a read has been taken.
  static void CountRead(const Channel* channel);

  void CheckInvariants() const { regions_.CheckInvariants(); }

 private:
  struct Entry {
    Region region;
    std::vector<link::Link*> links;  // Those that took its memory.
  };

  struct Target {
    Error error = Error::kNone;
    Region* region = nullptr;
    base::MutableBytes bytes;
  };

  static uint64_t KeyOf(const Entry& entry) { return entry.region.key; }
  static void Offer(Entry& entry, link::Link& link);
  Target Resolve(RemoteAddress address, uint64_t length, Access needed) const;

  OutboundTable& outbound_;
  Transfers& transfers_;
  base::Counters& counters_;
  base::SecretStream& random_;
  base::PointerTable<Entry, &KeyOf> regions_;  // Owns them.
  std::vector<link::Link*> links_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_RMA_REMOTE_ACCESS_H_
