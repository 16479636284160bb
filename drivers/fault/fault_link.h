// A link that harms what another link sends, on purpose.
//
// The seed decides the fate of the nth frame sent. A lost frame suffers nothing else. A reordered
// one waits until a later frame has passed it, or for a millisecond if none comes. Arrivals are
// left alone: for faults in both directions, ask for them at both ends.

#ifndef SKUA_FAULT_FAULT_LINK_H_
#define SKUA_FAULT_FAULT_LINK_H_

#include <memory>

#include "base/counters.h"
#include "fault/faults.h"
#include "link/link.h"

namespace skua::fault {

// Returns `inner` itself if there are no faults.
std::unique_ptr<link::Link> Wrap(std::unique_ptr<link::Link> inner, const Faults& faults,
                                 base::Counters& counters);

}  // namespace skua::fault

#endif  // SKUA_FAULT_FAULT_LINK_H_
