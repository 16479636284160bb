// Tells a target's successors, until the machine restarts, that a volume has lost writes.
//
// The kernel reports a loss once. A successor's flushes succeed, so only another epoch can tell the
// initiators that had unflushed writes. Each loss is an empty file, in RAM.

#ifndef SKUA_APPS_COMMON_LOSS_RECORD_H_
#define SKUA_APPS_COMMON_LOSS_RECORD_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace skua::apps {

class LossRecord {
 public:
  explicit LossRecord(uint64_t volume_id);

  // Those of earlier targets.
  uint64_t losses() const { return losses_; }

  // The file that Add makes.
  std::string path() const;

  // A target adds one loss at most.
  absl::Status Add() const;

 private:
  uint64_t volume_id_;
  uint64_t losses_ = 0;
};

}  // namespace skua::apps

#endif  // SKUA_APPS_COMMON_LOSS_RECORD_H_
