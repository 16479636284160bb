// What chooses an operation's stream among those to one peer.

#ifndef SKUA_MESSAGE_SEND_STREAM_KEY_H_
#define SKUA_MESSAGE_SEND_STREAM_KEY_H_

#include <skua/types.h>

#include <bit>
#include <cstdint>

#include "message/request.h"

namespace skua::message {

struct StreamKey {
  uint64_t value() const {
    return channel | uint64_t{static_cast<uint8_t>(traffic.priority)} << 32U |
           uint64_t{std::bit_cast<uint8_t>(traffic.mark)} << 40U | uint64_t{replies} << 48U;
  }

  // Whether it is for one of the two streams that every peer has.
  bool is_plain() const { return channel == 0 && traffic == TrafficClass(); }

  uint32_t channel = 0;
  TrafficClass traffic;
  bool replies = false;  // Or the chunks of reads that we serve.
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_STREAM_KEY_H_
