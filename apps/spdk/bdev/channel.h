// One SPDK thread's way to a Skua volume: an initiator, and the poller that drives it. SPDK keeps a
// channel until all its I/O has ended.

#ifndef SKUA_APPS_SPDK_BDEV_CHANNEL_H_
#define SKUA_APPS_SPDK_BDEV_CHANNEL_H_

#include <skua/blk.h>
#include <spdk/bdev_module.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "spdk/bdev/loss_watch.h"
#include "spdk/bdev/remote.h"
#include "spdk/reactor.h"

namespace skua::spdk {

// What the channels of one bdev share.
struct RemoteVolume {
  const Remote remote;
  const skua_blk_volume_info info;
  const std::function<void()> lost;  // Called on a channel's thread: no more I/O can succeed.
  LossWatch losses;
};

class Channel {
 public:
  // What a channel keeps in each spdk_bdev_io.
  struct Io {
    Channel* channel;
    size_t place;  // Among the open ones.
    uint64_t flush_number;
    uint64_t seek_at;       // The first byte that a seek has not yet seen.
    uint64_t zeros_from;    // All is zeros from here to there.
    uint64_t zeroed_bytes;  // By plain writes, for a disk that cannot discard.
  };

  // `volume` was opened on `initiator`.
  Channel(RemoteVolume& shared, Initiator initiator, skua_blk_volume* volume);

  static Channel& Of(spdk_io_channel* channel) {
    return *static_cast<Channel*>(spdk_io_channel_get_ctx(channel));
  }

  void Submit(spdk_bdev_io* io);

  // Lets an iteration over the channels go on once this one has no I/O open.
  void ContinueWhenDrained(spdk_io_channel_iter* iteration);

 private:
  bool Poll();
  void Transfer(spdk_bdev_io* io, uint64_t operation);
  void WriteZeros(spdk_bdev_io* io);
  void Seek(spdk_bdev_io* io);
  void Send(spdk_bdev_io* io, skua_blk_request request);
  void Ended(spdk_bdev_io* io, const skua_blk_result& result);
  void Fail(spdk_bdev_io* io, int error, const char* why);

  RemoteVolume& shared_;
  Initiator initiator_;  // Null after a fatal error.
  skua_blk_volume* const volume_;
  std::vector<spdk_bdev_io*> open_;
  int logged_error_ = 0;
  spdk_io_channel_iter* draining_ = nullptr;
  const uint64_t rest_ticks_;
  uint64_t worked_at_ = 0;
  uint64_t polled_at_ = 0;
  Poller<&Channel::Poll> poller_;
};

}  // namespace skua::spdk

#endif  // SKUA_APPS_SPDK_BDEV_CHANNEL_H_
