// Runs Skua on a DPDK port that the host program has set up itself. For C and C++; link with
// `pkg-config --libs skua-dpdk`.
//
// Adopting only the EAL needs nothing from here: start it before the first worker is opened. To
// lend a port as well, add it under a name, and open workers on "ethdev:NAME,ip=A.B.C.D/PREFIX".
// Skua never configures, starts or stops such a port. Close every worker before rte_eal_cleanup.

#ifndef SKUA_DPDK_H_
#define SKUA_DPDK_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct rte_mbuf;
struct rte_mempool;
struct skua_dpdk_port;

// The host polls the port, and passes what arrives through skua_dpdk_feed. Without this flag, Skua
// polls `receive_queue` itself and drops what is not its own.
#define SKUA_DPDK_FED 0x1u

// Only with SKUA_DPDK_FED. The address is the host's too, and the host answers ARP and ping for it.
#define SKUA_DPDK_SHARED_ADDRESS 0x2u

struct skua_dpdk_port_options {
  size_t size;  // sizeof(struct skua_dpdk_port_options). Zero the rest before filling it in.
  const char* name;

  // For what Skua sends. Each buffer must hold a frame of the MTU, after the usual headroom.
  struct rte_mempool* pool;

  uint16_t port_id;
  uint16_t receive_queue;

  // The host may send on it too, though never during a call on one of the port's workers.
  uint16_t transmit_queue;

  uint16_t flags;
};

// Returns 0, -EEXIST if the name is taken, -EINVAL or -ENOMEM. The port, queues and pool are
// checked when a worker is opened, whose error says what is wrong with them.
int skua_dpdk_add_port(const struct skua_dpdk_port_options* options, struct skua_dpdk_port** port);

// Returns 0, or -EBUSY while a worker is open on it. No feed may be running, or follow a success.
int skua_dpdk_remove_port(struct skua_dpdk_port* port);

// Takes the packets that are for Skua's endpoints; the next poll handles them, and frees them to
// their own pools. The others are moved to the front of `packets`, in order and untouched, and
// their number is returned: they are still the caller's. One thread at a time feeds a port, and it
// need not be the one that polls.
uint16_t skua_dpdk_feed(struct skua_dpdk_port* port, struct rte_mbuf** packets, uint16_t count);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif  // SKUA_DPDK_H_
