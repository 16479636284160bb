#include "blk/serve/loss_record.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "blk/serve/descriptor.h"
#include "common/output.h"

namespace skua::blk::serve {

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
  const Descriptor file(open(name.c_str(), O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444));
  return file.get() >= 0 || errno == EEXIST ? absl::OkStatus() : apps::FileError("create", name);
}

}  // namespace skua::blk::serve
