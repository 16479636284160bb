// One operation's place in a stream, from the call that starts it until it is acknowledged.
//
// A small operation is nothing more than its ticket and its record in the stream's log. A long or
// answered one is an Outbound, to which its ticket points.

#ifndef SKUA_MESSAGE_SEND_TICKET_H_
#define SKUA_MESSAGE_SEND_TICKET_H_

#include <skua/types.h>

#include <cstddef>
#include <cstdint>

#include "message/completion/completion_target.h"

namespace skua::message {

struct Outbound;

struct Ticket {
  // Bits of `flags`.
  static constexpr uint16_t kQuiet = 0x001;
  static constexpr uint16_t kPrompt = 0x002;    // Its ack is not to be held back.
  static constexpr uint16_t kInjected = 0x004;  // Nobody waits for it, so it is never withdrawn.
  static constexpr uint16_t kFence = 0x008;
  static constexpr uint16_t kAfterWrites = 0x010;
  static constexpr uint16_t kMustAnnounce = 0x020;  // The peer had no room for its payload.
  static constexpr uint16_t kTagged = 0x040;
  static constexpr uint16_t kLogged = 0x080;  // Exactly one of these two is set.
  static constexpr uint16_t kOutbound = 0x100;
  static constexpr uint16_t kBound = 0x200;  // It does not go on to the peer's next connection.

  bool Has(uint16_t flag) const { return (flags & flag) != 0; }

  union {
    std::byte* record;
    Outbound* outbound;
  };

  // The rest, but for the flags, is only for a logged one.
  CompletionTarget* target;  // Null once reported.
  void* context;
  uint16_t flags;
  uint16_t record_bytes;
  uint16_t payload_bytes;
  Operation operation;
};

static_assert(sizeof(Ticket) == 32);

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_TICKET_H_
