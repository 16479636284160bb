// What a receiver does with a record.

#ifndef SKUA_MESSAGE_OUTCOME_H_
#define SKUA_MESSAGE_OUTCOME_H_

#include <skua/types.h>

#include <cstdint>

namespace skua::message {

struct Outcome {
  enum Kind : uint8_t {
    kTaken,
    kTakenOnLastBytes,  // Memory is running out, so the sender is to announce the next ones.
    kNoBytes,           // The sender is to announce it instead.
    kNoHeaders,         // These four pause the sender until the shortage is over.
    kOwesAnswers,
    kCompletionsUnread,
    kHandlersBusy,
    kRejected,   // The operation fails at the sender with `error`. With none, it is sent again.
    kViolation,  // The connection ends.
  };

  static Outcome Reject(Error error) { return {kRejected, error}; }

  Kind kind = kTaken;
  Error error = Error::kNone;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_OUTCOME_H_
