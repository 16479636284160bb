// A simulated host on which workers can be neighbours. Their lines share plain memory.

#ifndef SKUA_SIM_MACHINE_H_
#define SKUA_SIM_MACHINE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "base/bytes.h"
#include "link/local_host.h"

namespace skua::sim {

// What the system lets one worker do. A test may change it at any time.
struct LocalRules {
  link::Attempt lines = link::Attempt::kDone;  // What becomes of its introductions.
  link::Attempt reads = link::Attempt::kDone;  // And of its reads of a neighbour's memory.
  std::function<void()> before_read;
};

class Machine {
 public:
  // The machine and `rules` outlive it. `on_event` is called when it has been woken or hung up on.
  std::unique_ptr<link::LocalHost> OpenHost(const LocalRules& rules,
                                            std::function<void()> on_event);

  // Of each line that is open at either end, the oldest first.
  std::vector<base::MutableBytes> Memories() const;

 private:
  class Host;
  class End;
  struct Wire;

  std::map<uint32_t, Host*> doors_;
  std::map<uint64_t, const Wire*> wires_;
  uint32_t last_door_ = 0;
  uint64_t last_wire_ = 0;
};

}  // namespace skua::sim

#endif  // SKUA_SIM_MACHINE_H_
