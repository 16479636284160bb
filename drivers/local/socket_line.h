// A line that is a Unix socket. The introductions pass the memory over it, a byte on it wakes the
// neighbour, and the kernel hangs it up when the neighbour dies.

#ifndef SKUA_LOCAL_SOCKET_LINE_H_
#define SKUA_LOCAL_SOCKET_LINE_H_

#include <sys/types.h>

#include <cstddef>
#include <optional>

#include "link/local_host.h"
#include "local/line_resources.h"
#include "local/shared_memory.h"
#include "os/descriptor.h"

namespace skua::local {

class SocketLine final : public link::Line {
 public:
  // `pid` is the neighbour's, or zero if it has none in our namespace.
  SocketLine(LineResources& resources, os::Descriptor socket, pid_t pid, size_t bytes);
  ~SocketLine() override;

  // For the caller, which brings the memory. The second makes it a line to ourselves.
  bool CreateMemory();
  bool Loop(os::Descriptor other_end);

  void* owner() const { return owner_; }
  // For an event of its socket.
  void OnReadable() const;
  void StopWatching();

  base::MutableBytes memory() const override { return memory_.bytes(); }
  uint64_t identity() const override { return memory_.inode(); }
  link::Attempt Say(const link::Introduction& ours) override;
  link::Attempt Hear(link::Introduction& theirs) override;
  void SetOwner(void* owner) override { owner_ = owner; }
  link::Doorbell& doorbell() const override {
    return *reinterpret_cast<link::Doorbell*>(doorbell_.bytes().data());
  }
  void Wake() override;
  bool HasEnded() override;
  void Discard(base::MutableBytes part) override;
  link::Attempt Read(const link::Foreign& from, std::span<const iovec> to,
                     uint64_t& guard) override;
  void WaitWhile(const std::atomic<uint32_t>& word, uint32_t value) override;

 private:
  bool Watch();

  LineResources& resources_;
  const os::Descriptor socket_;
  os::Descriptor other_end_;    // Of a line to ourselves.
  os::Descriptor memory_file_;  // Until it has been passed on.
  const pid_t pid_;
  const size_t bytes_;
  SharedMemory memory_;
  SharedMemory doorbell_;
  std::optional<link::Introduction> heard_;
  void* owner_ = nullptr;
  bool is_caller_ = false;
  bool is_watched_ = false;
};

}  // namespace skua::local

#endif  // SKUA_LOCAL_SOCKET_LINE_H_
