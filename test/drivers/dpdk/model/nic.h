// A model of a NIC and its driver. All models hang on one switch, and ethdev.cc puts them behind
// DPDK's own function names.
//
// A model takes these driver arguments: interface=IFACE gives it a twin in the kernel, starts=N
// fails a start with more queues, errno=N is the error of that start, fixed_key=1 ignores an RSS
// key, uio=1 has no interrupt for each queue, and dqo=1 is gve's newer format.

#ifndef SKUA_TEST_DRIVERS_DPDK_MODEL_NIC_H_
#define SKUA_TEST_DRIVERS_DPDK_MODEL_NIC_H_

#include <rte_ethdev.h>
#include <rte_timer.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "drivers/dpdk/model/habits.h"
#include "net/headers.h"
#include "os/descriptor.h"

namespace skua::test {

struct ModelNic {
  using Frame = std::vector<std::byte>;

  static constexpr uint16_t kRingSlots = 256;

  struct Rule {
    uint16_t udp_port;
    std::vector<uint16_t> queues;  // Chosen among by the hash.
    base::IpHost host;
  };

  struct Callback {
    rte_eth_dev_cb_fn function;
    void* context;
  };

  struct QueuePair {
    ModelNic* nic = nullptr;
    rte_mempool* pool = nullptr;
    std::vector<rte_mbuf*> posted;
    std::deque<Frame> arrived;
    std::deque<rte_mbuf*> sent;
    os::Descriptor interrupt;
    bool armed = false;
    bool ever_disarmed = false;
    std::set<std::thread::id> pollers;
  };

  // Guards every model. The functions below need it held, unless they say otherwise.
  static std::recursive_mutex& Mutex();

  // By port id. Null where there is none.
  static std::array<ModelNic*, RTE_MAX_ETHPORTS>& Ports();

  // The one that was last probed under this name. Takes the mutex itself.
  static ModelNic& Named(std::string_view name);

  int Start();
  void Stop();
  void ForgetSettings();
  void ReleaseSent(QueuePair& queue, size_t keep);

  // Offers a frame to every other model.
  void Send(const Frame& frame) const;

  // Fails the test, for a call that the real driver would not survive.
  void Misuse(const std::string& what) const;

  // For a call that takes milliseconds on the real device.
  void NoteSlowCall(const std::string& what);

  // Without the mutex: calls whoever has registered, as DPDK's interrupt thread would.
  void Raise(rte_eth_event_type event);

  const Habits* habits = nullptr;
  std::string name;
  std::map<std::string, std::string> arguments;
  uint16_t id = 0;
  net::Mac mac{};
  uint32_t flags = RTE_ETH_DEV_INTR_RMV;
  uint64_t owner = RTE_ETH_DEV_NO_OWNER;
  std::map<rte_eth_event_type, Callback> callbacks;
  rte_timer watchdog{};

  rte_eth_conf conf{};
  uint16_t mtu = RTE_ETHER_MTU;
  uint16_t report_every = 0;  // tx_rs_thresh
  bool isolated = false;
  bool started = false;
  std::deque<QueuePair> queues;
  std::vector<void*> queue_pointers;
  std::list<Rule> rules;
  std::set<net::Mac> groups;
  bool hears_all_groups = false;
  std::vector<uint8_t> key;
  bool key_was_set = false;
  std::vector<uint16_t> table;

  // For tests to set.
  std::atomic<bool> carrier = true;
  std::atomic<bool> broken = false;   // No frame may be given or asked for, until a reset.
  std::atomic<bool> stalled = false;  // Sent frames are not reported.
  std::atomic<int> failing_resets = 0;
  std::atomic<bool> breaks_at_start = false;  // Once, and then asks for a reset.

  // For tests to read.
  std::atomic<uint64_t> missed = 0;
  std::atomic<uint64_t> left_to_kernel = 0;
  std::atomic<int> resets = 0;
  std::atomic<int> slow_calls = 0;

 private:
  void Accept(const Frame& frame);
  int QueueFor(const Frame& frame) const;
};

}  // namespace skua::test

#endif  // SKUA_TEST_DRIVERS_DPDK_MODEL_NIC_H_
