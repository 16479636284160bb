// An object of its own, so that a program which links libskua takes this from there, with its
// table.

#include <skua/address.h>

#include "base/host_table.h"

namespace skua {

std::string Address::LongToString() const { return base::HostTable::OfProcess().Format(*this); }

}  // namespace skua
