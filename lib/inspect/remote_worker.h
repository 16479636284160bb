// An inspector's side of a worker's status file. It stays safe to use after the worker has gone.

#ifndef SKUA_INSPECT_REMOTE_WORKER_H_
#define SKUA_INSPECT_REMOTE_WORKER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "inspect/status_file.h"
#include "os/descriptor.h"

namespace skua::inspect {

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

  os::Descriptor file_;
  os::Descriptor pipe_;
  std::unique_ptr<StatusPage, Unmap> page_;
  uint64_t identity_ = 0;
};

}  // namespace skua::inspect

#endif  // SKUA_INSPECT_REMOTE_WORKER_H_
