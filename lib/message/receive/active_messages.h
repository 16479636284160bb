// An endpoint's handlers, and the payloads that their senders still hold.

#ifndef SKUA_MESSAGE_RECEIVE_ACTIVE_MESSAGES_H_
#define SKUA_MESSAGE_RECEIVE_ACTIVE_MESSAGES_H_

#include <skua/types.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "base/invariant.h"
#include "message/agenda.h"
#include "message/flow/handler_time.h"
#include "message/match/receive_queue.h"
#include "message/outcome.h"
#include "wire/record.h"

namespace skua::message {

// Handlers below the first are the program's, and those from the second on serve its calls. Skua's
// own lie between.
inline constexpr uint16_t kFirstOwnHandler = 256;
inline constexpr uint16_t kFirstCallHandler = 512;

class ActiveMessages {
 public:
  ActiveMessages(MatchResources& resources, HandlerTime& time, Agenda& agenda)
      : resources_(resources), time_(time), agenda_(agenda) {}

  void SetHandler(uint16_t id, Handler handler);
  bool has_user_handlers() const;

  // From now on a call that finds no handler is rejected for lack of room, so its caller tries
  // elsewhere.
  void OnClosing() { is_closing_ = true; }
  Outcome Deliver(const Origin& origin, const wire::ParsedRecord& record);
  Error Pull(uint64_t pending, Buffers buffers, CompletionTarget& target, void* context);

  // Between polls, no handler is running or kept alive for that.
  void CheckInvariants() const {
    SKUA_INVARIANT(running_ == nullptr && replaced_while_running_ == nullptr);
  }

 private:
  struct Entry {
    Handler handler;
    HandlerPace pace;
  };

  Outcome Run(const Origin& origin, const wire::ParsedRecord& record, Entry& entry);
  Outcome RunTimed(const Origin& origin, const wire::ParsedRecord& record, Entry& entry);
  bool MustYield(const Origin& origin, const Entry& entry) const;

  MatchResources& resources_;
  HandlerTime& time_;
  Agenda& agenda_;
  // A handler survives whatever it does to this table while it runs.
  std::vector<std::unique_ptr<Entry>> handlers_;
  Entry* running_ = nullptr;
  std::unique_ptr<Entry> replaced_while_running_;
  bool is_closing_ = false;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_RECEIVE_ACTIVE_MESSAGES_H_
