// One core's requests for one file or block device.
//
// A request is a series of calls: a short transfer goes on where it stopped, and a durable change
// ends with a flush. A flush is of the whole file, so it covers the writes of every core.

#ifndef SKUA_APPS_BLK_SERVE_FILE_QUEUE_H_
#define SKUA_APPS_BLK_SERVE_FILE_QUEUE_H_

#include <skua/blk.h>

#include <vector>

#include "blk/serve/backing_file.h"
#include "blk/serve/hole_finder.h"
#include "blk/serve/ring.h"
#include "blk/serve/side_thread.h"

namespace skua::blk::serve {

class FileQueue {
 public:
  static constexpr size_t kDepth = 128;

  // `own` is an opening of the file that no other core flushes. With no ring, a side thread makes
  // one call at a time. The rest must outlive the queue, which must outlive its requests.
  FileQueue(BackingFile& file, Descriptor own, Ring* ring, Inbox& inbox)
      : file_(file), own_(std::move(own)), ring_(ring), inbox_(inbox), holes_(own_.get()) {}

  void Submit(skua_blk_io* io);

  // `result` is a count of bytes, or a negated errno value.
  static void OnResult(skua_blk_io* io, int result);

 private:
  void FindExtents(skua_blk_io* io);
  void Continue(skua_blk_io* io);
  void Start(const DiskCall& call);
  void StartFlush();
  void OnFlushed(int result);
  void OnChangedOrRead(skua_blk_io* io, int result);
  bool SuitsRing(const DiskCall& call) const;
  bool WritesThrough(const skua_blk_io& io) const;
  void Complete(skua_blk_io* io, int error);

  BackingFile& file_;
  const Descriptor own_;
  Ring* const ring_;
  Inbox& inbox_;
  std::vector<skua_blk_io*> flushing_;
  std::vector<skua_blk_io*> next_flush_;
  HoleFinder holes_;  // The side thread's.
  SideThread side_;
};

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_FILE_QUEUE_H_
