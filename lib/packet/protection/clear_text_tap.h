// Sees the sealed packets of a link as they would be with no key. It is for a capture that has
// asked for the clear text.

#ifndef SKUA_PACKET_PROTECTION_CLEAR_TEXT_TAP_H_
#define SKUA_PACKET_PROTECTION_CLEAR_TEXT_TAP_H_

#include "base/clock_time.h"
#include "link/link.h"

namespace skua::packet {

// The frames are valid only during the call.
class ClearTextTap {
 public:
  virtual void OnSealing(const link::Outgoing& frame, base::Time now) = 0;
  virtual void OnOpened(const link::Incoming& frame, base::Time now) = 0;

 protected:
  ~ClearTextTap() = default;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PROTECTION_CLEAR_TEXT_TAP_H_
