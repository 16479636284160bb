// Looks inside the datagrams that a network's filter is shown.

#ifndef SKUA_CLUSTER_FRAMES_H_
#define SKUA_CLUSTER_FRAMES_H_

#include "base/bytes.h"
#include "wire/packet.h"
#include "wire/stream.h"

namespace skua::test {

// Empty for any packet but a frame of a stream.
inline base::Bytes RecordsOf(base::Bytes datagram) {
  wire::StreamFrame frame;
  if (datagram.size() <= wire::kHeaderBytes ||
      base::Load<wire::Header>(datagram.data()).type() != wire::PacketType::kData ||
      !wire::ParseStreamFrame(datagram.subspan(wire::kHeaderBytes), frame)) {
    return {};
  }
  return frame.records;
}

}  // namespace skua::test

#endif  // SKUA_CLUSTER_FRAMES_H_
