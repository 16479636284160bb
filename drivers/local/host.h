// Neighbours on Linux. A worker's door is a Unix socket in the abstract namespace, which belongs to
// the network namespace and goes with its last descriptor. Only the same user is let in, or called.
//
// It opens nothing until it meets a neighbour.

#ifndef SKUA_LOCAL_HOST_H_
#define SKUA_LOCAL_HOST_H_

#include <skua/log.h>

#include <cstdint>
#include <memory>

#include "link/local_host.h"

namespace skua::local {

// `descriptor` is an epoll descriptor, which it makes readable when it has events.
std::unique_ptr<link::LocalHost> OpenHost(int descriptor, const LogHook& log);

// Not zero. It stands for this boot, the user, and the thread's network and user namespaces.
uint64_t HostIdOfThisThread();

}  // namespace skua::local

#endif  // SKUA_LOCAL_HOST_H_
