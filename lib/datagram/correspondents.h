// What a datagram endpoint remembers of those who write to it, so that it can answer them.
//
// It holds their IPv6 hosts in the HostTable, where the program can then find them. For a port that
// listens on all of a link's hosts, it also notes which one each source asked. Both are bounded: a
// host that is let go stays in the table as one that was met, and the route decides for a source
// that is forgotten. The worker's thread uses it.

#ifndef SKUA_DATAGRAM_CORRESPONDENTS_H_
#define SKUA_DATAGRAM_CORRESPONDENTS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/hash_table.h"
#include "base/host_cache.h"
#include "link/link.h"

namespace skua::datagram {

class Correspondents {
 public:
  // It knows at least this many of the latest sources, and at most twice as many.
  static constexpr size_t kSources = 8192;
  static constexpr size_t kMostHeld = 4096;

  explicit Correspondents(base::HostCache& hosts) : hosts_(hosts) {}
  Correspondents(const Correspondents&) = delete;
  Correspondents& operator=(const Correspondents&) = delete;
  ~Correspondents() { ReleaseAll(); }

  // Makes an address that a link has just reported fit to give to the program. False if the
  // HostTable cannot take it.
  bool Keep(Address address) {
    return !address.is_ipv6() || address.WithPort(0) == last_kept_ || KeepAnother(address);
  }

  // Notes the host that `frame` was sent to, which must not be empty. Keep the source first: the
  // host may take its place in the HostCache.
  void NoteAsked(const link::Incoming& frame) {
    if (Flow(frame.source, frame.port) != last_flow_ || frame.host != last_asked_) Enter(frame);
  }

  bool any_asked() const { return !last_asked_.empty(); }

  // The Outgoing::source_host for an answer from `port` to `source`.
  Address Asked(Address source, uint16_t port) const {
    return !any_asked() || Flow(source, port) == last_flow_ ? last_asked_ : Find({source, port});
  }

 private:
  using Flow = std::pair<Address, uint16_t>;

  bool KeepAnother(Address address);
  void ReleaseAll();
  void Enter(const link::Incoming& frame);
  Address Find(Flow flow) const;

  base::HostCache& hosts_;
  Address last_kept_;
  Flow last_flow_;
  Address last_asked_;
  base::HashSet<Address> held_;

  // When the newer is full, the older is emptied and takes its place.
  std::array<base::HashMap<Flow, Address>, 2> asked_;
  size_t newer_ = 0;
};

}  // namespace skua::datagram

#endif  // SKUA_DATAGRAM_CORRESPONDENTS_H_
