// The keys of a worker's devices. It looks at their files twice a second, from the poll, and gives
// a new list to the endpoints that have the old one.

#ifndef SKUA_WORKER_KEY_WATCH_H_
#define SKUA_WORKER_KEY_WATCH_H_

#include <memory>
#include <utility>
#include <vector>

#include "message/engine.h"
#include "worker/key_file.h"

namespace skua::worker {

class KeyWatch {
 public:
  explicit KeyWatch(message::Engine& engine) : engine_(engine) {}

  void Add(const message::Device& device, std::shared_ptr<KeyFile> file, base::Time now);

  // Null for a device with none.
  std::shared_ptr<KeyFile> FileOf(const message::Device& device) const;
  crypto::SharedKeyring KeysOf(const message::Device& device) const;

 private:
  void ReviewLater(base::Time now);
  void Review(KeyFile& file);

  message::Engine& engine_;
  std::vector<std::pair<const message::Device*, std::shared_ptr<KeyFile>>> files_;
};

}  // namespace skua::worker

#endif  // SKUA_WORKER_KEY_WATCH_H_
