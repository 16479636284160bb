// Which of a named interface's addresses to send from, when the sender names none.
//
// The routes are asked only if the interface has several that could serve, and then once for each
// host. The answers are kept until the interface changes.

#ifndef SKUA_UDP_SOURCE_CACHE_H_
#define SKUA_UDP_SOURCE_CACHE_H_

#include <skua/address.h>

#include "base/hash_table.h"
#include "base/host_cache.h"
#include "udp/host_view.h"

namespace skua::udp {

class SourceCache {
 public:
  explicit SourceCache(base::HostCache& hosts) : hosts_(hosts) {}

  // A host with port zero. Empty if the interface has none of that family.
  Address For(HostView& view, Address destination) {
    if (destination.WithPort(0) != last_host_ || last_source_.empty()) {
      last_source_ = Find(view, destination.WithPort(0));
      last_host_ = destination.WithPort(0);
    }
    return last_source_;
  }

  void Forget() {
    routed_ = {};
    last_source_ = {};
  }

 private:
  static constexpr size_t kMostHosts = size_t{1} << 17U;

  Address Find(HostView& view, Address host);

  base::HostCache& hosts_;
  Address last_host_;
  Address last_source_;
  base::HashMap<Address, Address> routed_;
};

}  // namespace skua::udp

#endif  // SKUA_UDP_SOURCE_CACHE_H_
