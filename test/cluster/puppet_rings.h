// The rings of a puppet that is a node's neighbour. It writes whatever it is told to, room or not.

#ifndef SKUA_CLUSTER_PUPPET_RINGS_H_
#define SKUA_CLUSTER_PUPPET_RINGS_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "packet/local/ring.h"
#include "sim/machine.h"
#include "wire/packet.h"
#include "wire/ring.h"

namespace skua::test {

class PuppetRings {
 public:
  explicit PuppetRings(sim::Machine& machine) : host_(machine.OpenHost(rules_, [] {})) {}

  // Before the confirmation, and after its ack.
  bool Call(uint32_t door, const wire::Handshake& terms);
  bool Conclude();

  base::MutableBytes memory() const { return line_->memory(); }
  // A body that is too long is cut short.
  void Write(base::Bytes body, wire::PacketNumber ack, uint8_t flags);
  void SetCursor(const wire::RingCursor& cursor);
  void Wake() { line_->Wake(); }
  // Shows `hear` each frame that the node has written, up to the first that is damaged.
  void Read(absl::FunctionRef<void(base::Bytes body)> hear);

 private:
  static constexpr uint64_t kFirstStamp = UINT64_MAX - 3;

  const sim::LocalRules rules_;
  const std::unique_ptr<link::LocalHost> host_;
  std::unique_ptr<link::Line> line_;
  std::optional<packet::RingWriter> writer_;
  std::optional<packet::RingReader> reader_;
};

}  // namespace skua::test

#endif  // SKUA_CLUSTER_PUPPET_RINGS_H_
