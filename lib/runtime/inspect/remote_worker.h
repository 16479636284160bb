// An inspector's side of a worker's status file. It stays safe to use after the worker has gone.

#ifndef SKUA_RUNTIME_INSPECT_REMOTE_WORKER_H_
#define SKUA_RUNTIME_INSPECT_REMOTE_WORKER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "link/descriptor.h"
#include "runtime/inspect/status_file.h"

namespace skua::runtime {

class RemoteWorker {
 public:
  // In the order of their ids.
  static absl::StatusOr<std::vector<RemoteWorker>> OpenAll(int process);

  StatusPage& page() const { return *page_; }
  int descriptor() const { return file_.get(); }

  // Unlike the id, it does not pass to a later worker.
  uint64_t identity() const { return identity_; }

  // False if another inspector has it. The turn ends with this object.
  bool TakeTurn(Turn turn) const;
  void Ring() const;

 private:
  // kUnavailable if the worker is just starting or ending.
  static absl::StatusOr<RemoteWorker> Open(const std::string& path);

  link::Descriptor file_;
  link::Descriptor pipe_;
  std::unique_ptr<StatusPage, Unmap> page_;
  uint64_t identity_ = 0;
};

}  // namespace skua::runtime

#endif  // SKUA_RUNTIME_INSPECT_REMOTE_WORKER_H_
