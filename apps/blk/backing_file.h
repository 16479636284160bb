// The file or block device behind a volume: opened, locked, sized and identified.

#ifndef SKUA_APPS_BLK_BACKING_FILE_H_
#define SKUA_APPS_BLK_BACKING_FILE_H_

#include <unistd.h>

#include <utility>

#include "absl/status/statusor.h"
#include "blk/volume.h"

namespace skua::blk {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }

 private:
  int number_;
};

struct BackingFile {
  Descriptor descriptor;
  Description description;
};

absl::StatusOr<BackingFile> OpenBackingFile(const FileOptions& options);

}  // namespace skua::blk

#endif  // SKUA_APPS_BLK_BACKING_FILE_H_
