#include "common/loss_record.h"

#include <sys/stat.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "common/output.h"

namespace skua::apps {

LossRecord::LossRecord(uint64_t volume_id) : volume_id_(volume_id) {
  struct stat ignored = {};
  while (lstat(path().c_str(), &ignored) == 0) ++losses_;
}

std::string LossRecord::path() const {
  return absl::StrCat("/dev/shm/skua-blk.lost.", absl::Hex(volume_id_, absl::kZeroPad16), ".",
                      losses_);
}

// Anyone may write to that folder, so what is there already is not opened.
absl::Status LossRecord::Add() const {
  const std::string name = path();
  const bool is_there = mknod(name.c_str(), S_IFREG | 0444, 0) == 0 || errno == EEXIST;
  return is_there ? absl::OkStatus() : FileError("create", name);
}

}  // namespace skua::apps
