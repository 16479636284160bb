// What a puppet needs to talk to a node with keys: it turns packets as they would be with no key
// into those on the wire, and back.

#ifndef SKUA_CLUSTER_PUPPET_KEYS_H_
#define SKUA_CLUSTER_PUPPET_KEYS_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "cluster/cluster.h"
#include "packet/protection/session.h"

namespace skua::test {

class PuppetKeys {
 public:
  using Datagram = std::vector<std::byte>;

  PuppetKeys(Cluster& cluster, const SecretKey& key, uint64_t first_count);

  // Signs it or seals it, as its type asks. A confirmation gets its Noise message.
  Datagram Wrap(wire::Header header, base::Bytes body);

  // False if the node has sent something that is not authentic. The body lasts until the next call.
  bool Unwrap(base::Bytes datagram, wire::Packet& packet);

 private:
  Cluster& cluster_;
  base::Counters counters_;
  packet::KeyContext context_;
  const crypto::Key key_;
  std::optional<crypto::NoiseInitiator> noise_;
  std::optional<packet::Session> session_;
};

}  // namespace skua::test

#endif  // SKUA_CLUSTER_PUPPET_KEYS_H_
