// A worker's regions, and the writes, reads and atomics that peers aim at them.
//
// Key, range and rights are checked before anything is touched. A request runs once, because it is
// a record in an ordered lane; what it fetched is kept in a notice until that is acknowledged.

#ifndef SKUA_MESSAGE_REMOTE_ACCESS_H_
#define SKUA_MESSAGE_REMOTE_ACCESS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/hash_table.h"
#include "link/link.h"
#include "message/inbound.h"
#include "message/region.h"
#include "wire/record.h"

namespace skua::message {

struct Shared;

class RemoteAccess {
 public:
  explicit RemoteAccess(Shared& shared) : shared_(shared) {}

  absl::StatusOr<Region*> Open(const RegionOptions& options);
  void Close(Region& region);

  // Offers the regions that exist to a link that has just been added.
  void OfferAll(link::Link& link);

  Outcome Serve(Peer& peer, Inbox& inbox, const wire::ParsedRecord& record);

  // Every byte of a write has been placed, or of a read taken.
  static void ReportWrite(const Inbox& inbox, const Region& region, const Completion& completion);
  static void CountRead(const Inbox* inbox);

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

  static void Offer(Entry& entry, link::Link& link);
  Target Resolve(RemoteAddress address, uint64_t length, Access needed);
  Outcome Write(Peer& peer, Inbox& inbox, const wire::ParsedRecord& record);
  Outcome Read(Peer& peer, Inbox& inbox, const wire::ParsedRecord& record);
  Outcome Apply(Peer& peer, Inbox& inbox, const wire::ParsedRecord& record);

  Shared& shared_;
  base::HashMap<uint64_t, std::unique_ptr<Entry>> regions_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_REMOTE_ACCESS_H_
