// What the parts of an engine leave for the poll, and for the engine's caller. It calls nobody
// back.

#ifndef SKUA_MESSAGE_AGENDA_H_
#define SKUA_MESSAGE_AGENDA_H_

#include <skua/log.h>

#include <exception>
#include <new>
#include <utility>

#include "base/clock_time.h"
#include "base/invariant.h"
#include "base/likely.h"

namespace skua::message {

class Agenda {
 public:
  explicit Agenda(const LogHook& log) : log_(log) {}

  // Of the last poll or transmission.
  base::Time now() const { return now_; }
  void set_now(base::Time now) { now_ = now; }

  // Brackets a poll or a transmission. Enter fails inside one, and once the engine has stopped.
  bool running() const { return running_; }
  bool Enter(base::Time now) {
    if (SKUA_UNLIKELY(running_)) return false;
    EnterIdle(now);
    return true;
  }
  void EnterIdle(base::Time now) {  // For one who knows that it is not running.
    running_ = true;
    urgent_ = false;
    now_ = now;
  }
  void Leave() { running_ = false; }

  // The handler that is running has the last record of its frame, so the frame's ack is true.
  bool ends_frame() const { return ends_frame_; }
  void set_ends_frame(bool ends) { ends_frame_ = ends; }

  // Asks the caller to transmit. A poll does so by itself at its end.
  void Urge() { urgent_ = !running_; }
  bool urgent() const { return urgent_; }

  // One word for all the work that most polls do not have: grants, triggers, paused senders and
  // buffers that a device holds. Whoever makes such work says so, and the poll looks for it then.
  void AddChore() { has_chores_ = true; }
  bool has_chores() const { return has_chores_; }
  void set_has_chores(bool has_chores) { has_chores_ = has_chores; }

  // Runs the user's code. An exception must not unwind a frame that has been half taken.
  template <typename Callback, typename... Arguments>
  void Call(const Callback& callback, const Arguments&... arguments) {
    try {
      callback(arguments...);
    } catch (...) {
      if (!thrown_) thrown_ = std::current_exception();
    }
  }
  void Log(LogLevel level, std::string_view text) { Call(log_, level, text); }

  // Throws the first exception that has been kept, if any.
  void Rethrow() {
    if (SKUA_UNLIKELY(thrown_ != nullptr)) std::rethrow_exception(std::exchange(thrown_, nullptr));
  }

  // Does work that cannot be undone, and stops the engine for good if memory runs out meanwhile.
  template <typename Work>
  void FinishOrStop(Work work) {
    try {
      work();
    } catch (const std::bad_alloc&) {
      if (running_ && !stopped_) throw;  // To the poll, which must not go on either.
      Stop();
    }
  }

  // Call while handling std::bad_alloc. To go on from a frame that was half taken or half built
  // could deliver a message twice, or damaged.
  [[gnu::cold]] void Stop() {
    if (std::exchange(stopped_, true)) return;
    running_ = true;
    urgent_ = false;
    thrown_ = std::current_exception();
    Log(LogLevel::kError, "out of memory: this worker has stopped, and can only be closed");
  }
  bool stopped() const { return stopped_; }

  void CheckInvariants() const {
    SKUA_INVARIANT(!stopped_ || running_);
    SKUA_INVARIANT(!running_ || !urgent_);
  }

 private:
  bool running_ = false;
  bool urgent_ = false;
  bool has_chores_ = false;
  bool stopped_ = false;
  bool ends_frame_ = false;
  base::Time now_;
  std::exception_ptr thrown_;
  const LogHook& log_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_AGENDA_H_
