// Which keys may read or write each volume: the rules, and the file that they are kept in.

#ifndef SKUA_APPS_BLK_SERVE_ACCESS_H_
#define SKUA_APPS_BLK_SERVE_ACCESS_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"

namespace skua::blk::serve {

class AccessRules {
 public:
  // A line is `KEY-ID read|write VOLUME...`, where * is every key or every volume. Volumes are
  // known afterwards by their place among `names`.
  static absl::StatusOr<AccessRules> Parse(std::string text, const std::vector<std::string>& names);

  // Which of SKUA_ACCESS_READ and SKUA_ACCESS_WRITE the rules grant. With no rule, neither.
  unsigned RightsOf(size_t volume, uint64_t key_id) const;

  bool Mentions(size_t volume) const;

  // The ids that the rules name, by line.
  const std::map<size_t, uint64_t>& key_ids() const { return key_ids_; }

 private:
  absl::Status AddRule(size_t line, const std::vector<std::string>& words,
                       const std::vector<std::string>& names);

  absl::flat_hash_map<std::pair<size_t, uint64_t>, unsigned> rights_;
  std::map<size_t, uint64_t> key_ids_;
};

// One thread calls Refresh, and any may have a View.
class AccessFile {
 public:
  // One core's copy of the rules, which costs it no lock until they change.
  class View {
   public:
    explicit View(const AccessFile& file) : file_(file) {}
    const AccessRules& rules();

   private:
    const AccessFile& file_;
    uint64_t version_ = 0;
    std::shared_ptr<const AccessRules> rules_;
  };

  // Whenever it takes rules, it warns of those for a key that is not in `key_file`.
  static absl::StatusOr<std::unique_ptr<AccessFile>> Open(const std::string& path,
                                                          std::vector<std::string> names,
                                                          std::string key_file = "");

  // Takes a new text once two calls in a row have read it, so not one that is half written. If it
  // is faulty, that is said once and the rules stay.
  void Refresh();

 private:
  AccessFile(std::string path, std::vector<std::string> names, std::string key_file)
      : path_(std::move(path)), names_(std::move(names)), key_file_(std::move(key_file)) {}

  absl::Status Take(const absl::StatusOr<std::string>& text);
  void WarnOfUnknownKeys(const AccessRules& rules) const;

  const std::string path_;
  const std::vector<std::string> names_;
  const std::string key_file_;
  bool is_followed_ = false;
  absl::StatusOr<std::string> seen_;
  absl::StatusOr<std::string> taken_;
  mutable std::mutex mutex_;
  std::shared_ptr<const AccessRules> rules_;
  std::atomic<uint64_t> version_ = 0;
};

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_ACCESS_H_
