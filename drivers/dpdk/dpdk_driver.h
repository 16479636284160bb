// The entry of the DPDK driver, for those who link it statically.

#ifndef SKUA_DRIVERS_DPDK_DPDK_DRIVER_H_
#define SKUA_DRIVERS_DPDK_DPDK_DRIVER_H_

#include "link/driver.h"

SKUA_DRIVER_ENTRY skua_dpdk_driver();

#endif  // SKUA_DRIVERS_DPDK_DPDK_DRIVER_H_
