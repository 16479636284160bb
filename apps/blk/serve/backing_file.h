// The file or block device behind a volume: opened, locked and sized. All cores share it.

#ifndef SKUA_APPS_BLK_SERVE_BACKING_FILE_H_
#define SKUA_APPS_BLK_SERVE_BACKING_FILE_H_

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "blk/serve/descriptor.h"
#include "blk/serve/identity.h"
#include "blk/serve/options.h"
#include "blk/serve/other_users.h"
#include "common/loss_record.h"

namespace skua::blk::serve {

class BackingFile {
 public:
  // Where direct I/O is asked for and cannot be had, it says so and uses the page cache.
  static absl::StatusOr<std::unique_ptr<BackingFile>> Open(const VolumeOptions& options,
                                                           const OtherUsers& others);

  // Removes a file that Open made, or shrinks one that it extended. Only before any request.
  void UndoChanges();

  // Every write goes through it, since it holds the lock.
  int descriptor() const { return file_.get(); }

  // The kernel reports a lost write once to each opening of a file, so each core flushes its own.
  absl::StatusOr<Descriptor> OpenAgain() const;

  const DiskFacts& facts() const { return facts_; }
  uint64_t size_bytes() const { return size_bytes_; }
  uint64_t block_bytes() const { return block_bytes_; }
  bool is_direct() const { return is_direct_; }
  bool is_device() const { return is_device_; }

  // Before any flush. A volume with no id needs no record, since it is another after a restart.
  void KeepLossesIn(const apps::LossRecord& record) { loss_record_ = record; }

  // Takes the errno value of a flush, or zero, and gives what to answer. The kernel forgets writes
  // that it has reported lost, so no later flush can vouch for them.
  int NoteFlush(int error);

  // Blocks. Gives an errno value, or zero.
  int Flush();

  // Counts discards, so that a core knows when what it remembers of the extents is out of date.
  std::atomic<uint64_t>& discards() { return discards_; }

  // Counts requests that have begun and not ended.
  std::atomic<size_t>& running() { return running_; }

 private:
  BackingFile(Descriptor file, DiskFacts facts, const VolumeOptions& options);

  absl::Status SetSize(const VolumeOptions& options);
  absl::Status GoDirect();

  const Descriptor file_;
  const DiskFacts facts_;
  const std::string path_;
  const bool is_device_;
  std::vector<Descriptor> locks_beneath_;
  bool is_new_ = false;
  std::optional<struct stat> before_extension_;
  uint64_t size_bytes_ = 0;
  uint64_t block_bytes_ = 1;
  bool is_direct_ = false;
  std::optional<apps::LossRecord> loss_record_;
  std::atomic<int> flush_error_ = 0;
  std::atomic<uint64_t> discards_ = 0;
  std::atomic<size_t> running_ = 0;
};

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_BACKING_FILE_H_
