// What a target exports: RAM, a file or a block device. One thread uses a volume.

#ifndef SKUA_APPS_BLK_VOLUME_H_
#define SKUA_APPS_BLK_VOLUME_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "blk/protocol.h"

namespace skua::blk {

// A read, write, flush or discard that lies within the volume.
struct Io {
  Request request;
  std::byte* data = nullptr;
  size_t done_bytes = 0;
  int error = 0;  // An errno value.
};

class Volume {
 public:
  Volume(const Volume&) = delete;
  Volume& operator=(const Volume&) = delete;
  virtual ~Volume() = default;

  const Description& description() const { return description_; }

  // The contents, if they are in memory. Then reads and writes go straight there, not to Start.
  std::byte* memory() const { return memory_; }

  // True if the Io has ended. Otherwise it must stay in place until Reap gives it back.
  virtual bool Start(Io& io) = 0;

  // Sends off what was started, and appends what has ended. Never blocks.
  virtual void Reap(std::vector<Io*>& /*ended*/) {}

  // Readable when Reap has something to give back. Negative if it never has.
  virtual int descriptor() const { return -1; }

 protected:
  Volume(const Description& description, std::byte* memory)
      : description_(description), memory_(memory) {}

 private:
  Description description_;
  std::byte* memory_;
};

absl::StatusOr<std::unique_ptr<Volume>> OpenRam(uint64_t size_bytes, bool read_only);

struct FileOptions {
  std::string path;
  std::optional<uint64_t> size_bytes;  // Creates or extends the file. Never shrinks it.
  bool read_only = false;
  bool use_io_uring = true;  // Without it, each request blocks the caller.
};

// Fails with kUnimplemented if the system forbids io_uring.
absl::StatusOr<std::unique_ptr<Volume>> OpenFile(const FileOptions& options);

}  // namespace skua::blk

#endif  // SKUA_APPS_BLK_VOLUME_H_
