// Watches peers: finds out within a set time that one has died, and that it is back.
//
// A peer that has been silent for half that time gets a tiny probe, and then seven more in quick
// succession. If none is answered, its connection is ended as a timeout would. Only probes are
// counted, so time in which this worker was not polled is not held against the peer. A dead peer
// has no connection. It gets a knock twice in that time, and is called when it answers one.

#ifndef SKUA_SERVICE_LIVENESS_H_
#define SKUA_SERVICE_LIVENESS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "base/hash_table.h"
#include "message/endpoint.h"
#include "service/reactor.h"

namespace skua::service {

// It has its peer watched for as long as it is linked, and is unlinked before it is told.
class Dependant : public base::ListNode<Dependant> {
 public:
  virtual void OnPeerFailed(Error cause) = 0;

 protected:
  ~Dependant() = default;
};

class Liveness {
 public:
  static constexpr base::Duration kLeastTime = std::chrono::milliseconds(1);

  Liveness(Reactor& reactor, message::Endpoint& endpoint)
      : reactor_(reactor), endpoint_(endpoint) {}

  Error Watch(Address peer, base::Duration within);
  void Unwatch(Address peer);

  void Clear() { watches_.clear(); }

  // Within Settings::peer_timeout, unless the peer is watched more closely.
  Error Add(Address peer, Dependant& dependant);

  // Marks the event of a peer that is back as a new process.
  // Returns whether it is news.
  bool OnPeerEvent(PeerEvent& event);
  void OnKnockAnswered(Address peer);

  size_t size() const { return watches_.size(); }

 private:
  struct Watched;

  // By the key of the address that answers a knock, which names no shard or alias.
  using ByPort = std::multimap<uint64_t, Watched*>;

  struct Watched final : Alarm {
    Watched(Liveness& owner, Address address);
    Watched(const Watched&) = delete;
    Watched& operator=(const Watched&) = delete;
    ~Watched();
    void OnDue(base::Time now) override { liveness.Check(*this, now); }

    Liveness& liveness;
    const Address peer;
    const ByPort::iterator by_port;
    base::Duration within = kNoTimeout;  // As the program has asked.
    base::Time last_heard;
    base::List<Dependant> dependants;
    std::optional<uint32_t> incarnation;
    uint8_t misses = 0;
    bool is_down = false;
    std::optional<bool> told_up;  // What the hook has last heard since the program began to watch.
  };

  Watched* Find(Address peer) const;
  Error FindOrAdd(Address peer, Watched*& watched);
  base::Duration TimeFor(const Watched& watched) const;
  void Check(Watched& watched, base::Time now);

  Reactor& reactor_;
  message::Endpoint& endpoint_;
  ByPort by_port_;
  base::HashMap<Address, std::unique_ptr<Watched>> watches_;
};

}  // namespace skua::service

#endif  // SKUA_SERVICE_LIVENESS_H_
