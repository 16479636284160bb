// The volumes that one shard exports, and who may do what to them.

#ifndef SKUA_BLOCK_TARGET_CATALOG_H_
#define SKUA_BLOCK_TARGET_CATALOG_H_

#include <skua/inspect.h>

#include <memory>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "block/target/job.h"

namespace skua::block {

// For a job that has its outcome.
void Count(const Job& job, VolumeCounters& counters);

// Their texts end in a terminator.
std::vector<Reading> ReadingsOf(const Export& volume);

// SKUA_ACCESS_READ and SKUA_ACCESS_WRITE.
inline unsigned RightsOf(const Export& volume, KeyId key) {
  const skua_blk_export_options& options = volume.options;
  const unsigned most =
      SKUA_ACCESS_READ | ((options.flags & SKUA_BLK_READ_ONLY) != 0 ? 0 : SKUA_ACCESS_WRITE);
  return options.access != nullptr ? options.access(options.user, key) & most : most;
}

Description DescriptionOf(const Export& volume, bool may_write);

class Catalog {
 public:
  absl::Status Add(SharedState& shared, skua_blk_export_options options);

  // Takes it out of service, and leaves it here until Erase. Null if there is none.
  Export* Withdraw(std::string_view name);
  void Erase(Export& volume);

  // The volume in service that a request is for. It may be null.
  const std::shared_ptr<Export>& Find(const Request& request) const {
    if (request.command == Command::kDescribe) return default_;
    const auto found = by_id_.find(request.volume);
    return found != by_id_.end() ? found->second : none_;
  }

  std::vector<ListEntry> ListFor(KeyId key) const;

  // In the order in which they were added.
  const std::vector<std::shared_ptr<Export>>& all() const { return all_; }

 private:
  absl::Status CheckUnique(const std::string& name, const skua_blk_export_options& options) const;

  std::vector<std::shared_ptr<Export>> all_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<Export>> by_id_;
  std::shared_ptr<Export> default_;
  const std::shared_ptr<Export> none_;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_TARGET_CATALOG_H_
