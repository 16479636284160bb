// Targets and initiators of <skua/blk.h> in one process, over real sockets on loopback.

#ifndef SKUA_TEST_BLOCK_RIG_H_
#define SKUA_TEST_BLOCK_RIG_H_

#include <gtest/gtest.h>
#include <skua/blk.h>
#include <skua/worker.h>

#include <chrono>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "block/protocol.h"

namespace skua::block::test {

using Bytes = std::vector<uint8_t>;
using std::chrono::milliseconds;

inline constexpr size_t kMiB = size_t{1} << 20U;

Bytes Noise(size_t size, uint64_t seed);

// A host's volume. It checks what the library promises of each I/O. A page of zeros is a hole.
struct Disk {
  explicit Disk(std::string name = "disk", size_t size = 4 * kMiB, uint64_t block_bytes = 1);
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;

  void Perform(skua_blk_io& io);

  // Performs one of those held, at random.
  void PerformAny();

  std::string name;
  skua_blk_export_options options;
  Bytes contents;
  bool is_instant = false;  // It completes within the callback.
  bool is_stuck = false;
  int write_error = 0;
  std::map<uint64_t, unsigned> rights;  // By key, if there are any.
  std::vector<skua_blk_io*> held;
  std::function<void(const skua_blk_io&)> before_each;
  std::minstd_rand random;
};

struct Reply {
  static void Take(void* user, const skua_blk_result* result);

  bool has_ended = false;
  int error = 0;
  std::string text;
  uint64_t epoch = 0;
  std::vector<std::pair<uint32_t, uint32_t>> extents;
  std::vector<skua_blk_volume_info> volumes;
};

// Speaks the protocol by hand.
struct RawInitiator {
  explicit RawInitiator(Address own = {});

  // With no initiator in the request, it sends the four words of version 0.1.0.
  bool Send(Address target, const Request& request, Buffers payload = {});
  std::optional<Status> AnswerTo(uint64_t tag);

  Worker worker;
  Endpoint endpoint;
};

class Rig : public testing::Test {
 protected:
  struct Shard {
    skua_blk_target* target = nullptr;
    bool is_frozen = false;
  };

  struct Client {
    skua_blk_initiator* initiator = nullptr;
    bool is_frozen = false;
  };

  ~Rig() override;

  // Replaces the target, at the same address. The first of `disks_` is its default volume.
  void Serve(size_t shards = 1);
  void Stop();
  Disk& AddDisk(std::string name = "disk", size_t size = 4 * kMiB, uint64_t block_bytes = 1);

  // `suffix` may name a shard.
  Client& NewClient(const std::string& suffix = "");
  const Reply& Describe(Client& client, const char* name = nullptr);
  skua_blk_volume* Open(Client& client, const char* name = nullptr);

  Reply& Submit(skua_blk_volume* volume, uint64_t operation, uint64_t offset = 0,
                uint64_t length = 0, void* data = nullptr, uint64_t flags = 0);
  const Reply& Await(const Reply& reply);

  template <typename... Arguments>
  int Run(Arguments... arguments) {
    return Await(Submit(arguments...)).error;
  }

  void Step();

  // Sleeps as a host would. False if nothing woke it, or was due, for 20 s.
  bool Sleep();
  void StepUntil(const std::function<bool()>& condition);
  void StepFor(milliseconds time);

  // Summed over the shards. With no volume, over those too.
  uint64_t Figure(const std::string& name, const std::string& volume = "") const;

  Address address() const { return *ResolveAddress(address_); }

  skua_blk_target_options target_options_ = {.size = sizeof target_options_, .device = "udp:lo"};
  skua_blk_initiator_options initiator_options_ = {.size = sizeof initiator_options_,
                                                   .device = "udp:lo"};
  std::string address_ = "127.0.0.1:0";
  std::string log_;
  Bytes lent_ = Bytes(kMiB);  // For requests that may outlive a test's body.
  std::deque<Disk> disks_;
  std::vector<Shard> shards_;
  std::deque<Reply> replies_;
  std::list<Client> clients_;
  std::list<RawInitiator> raws_;
};

}  // namespace skua::block::test

#endif  // SKUA_TEST_BLOCK_RIG_H_
