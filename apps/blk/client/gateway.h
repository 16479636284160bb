// Lets any number of threads make blocking calls on one initiator.
//
// The callers do the polling. One that finds the initiator free polls it for all, and yields its
// core between polls, so a request to a fast target costs no sleep and no wake-up. A caller whose
// answer is late goes to sleep. A background thread polls only while no caller does: for those that
// sleep, and to keep the connection while there is no request.

#ifndef SKUA_APPS_BLK_CLIENT_GATEWAY_H_
#define SKUA_APPS_BLK_CLIENT_GATEWAY_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "blk/client/initiator.h"

namespace skua::blk {

class Gateway {
 public:
  static absl::StatusOr<std::unique_ptr<Gateway>> Open(const InitiatorOptions& options);
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;
  ~Gateway();  // No call may be under way.

  Answer List();
  Answer Describe(const std::string& name);

  skua_error OpenVolume(const skua_blk_volume_info& info, skua_blk_volume** volume);
  void CloseVolume(skua_blk_volume* volume);

  // It sets the request's size and callback.
  Answer Submit(skua_blk_volume* volume, skua_blk_request request);

 private:
  struct Call;
  using Start = absl::FunctionRef<skua_error(skua_blk_callback done, void* user)>;

  Gateway(Initiator initiator, int doorbell);

  Answer Run(Start start);
  void PollFor(const Call& call);
  bool TryPoll() noexcept;  // It holds the calls of other threads, and cannot unwind.
  void StartArrivals();
  void End(Call& call, Answer answer);
  void Ring() const;

  void RunBackground();
  void SleepOnInitiator();
  void Wait(int descriptor, std::chrono::nanoseconds at_most) const;

  std::mutex mutex_;  // For the next four.
  Initiator initiator_;
  std::vector<Call*> open_;
  Call* ended_ = nullptr;
  bool has_failed_ = false;  // For good: every call is then refused.

  std::atomic<Call*> arrivals_ = nullptr;  // The newest first.
  std::atomic<int> pollers_ = 0;           // Callers in PollFor.
  std::atomic<int> sleepers_ = 0;          // Callers past it, whose calls have not ended.
  std::atomic<unsigned> batched_ = 0;
  std::atomic<bool> had_caller_ = false;   // Since the background thread last looked.
  std::atomic<bool> is_watching_ = false;  // That thread sleeps on the initiator's descriptor.
  std::atomic<bool> is_resting_ = false;   // It sleeps on the doorbell alone.
  std::atomic<bool> is_stopping_ = false;
  const int doorbell_;
  std::thread background_;
};

}  // namespace skua::blk

#endif  // SKUA_APPS_BLK_CLIENT_GATEWAY_H_
