// Copies the tail of an outgoing datagram into its buffer, for a driver that will not gather it.

#ifndef SKUA_LINK_TAIL_H_
#define SKUA_LINK_TAIL_H_

#include "base/bytes.h"
#include "link/link.h"

namespace skua::link {

inline void CopyTail(const Outgoing& frame) {
  base::Copy(frame.buffer.data + frame.size, frame.tail.data(), frame.tail.size());
}

// The same datagram, in a form that may be kept after Send returns.
inline Outgoing WithTailCopied(Outgoing frame) {
  CopyTail(frame);
  frame.size += frame.tail.size();
  frame.tail = {};
  frame.holds = nullptr;
  frame.route = nullptr;
  return frame;
}

}  // namespace skua::link

#endif  // SKUA_LINK_TAIL_H_
