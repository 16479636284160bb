// Reliable endpoints of any libfabric provider, on one domain and one completion queue.

#ifndef SKUA_BENCH_PAIR_FABRIC_PORT_H_
#define SKUA_BENCH_PAIR_FABRIC_PORT_H_

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include <span>
#include <string>
#include <vector>

namespace skua::bench {

[[noreturn]] void DieOfCall(ssize_t result, const char* call);

// Dies if `result` is a libfabric error.
inline void Check(ssize_t result, const char* call) {
  if (result < 0) DieOfCall(result, call);
}

struct FabricOptions {
  std::string provider = "skua";
  std::string source;  // The local host address, for a provider that needs telling.
  std::string domain;  // In place of the provider's choice. For Skua, a device string.
  size_t endpoints = 1;
  bool rma = false;
  bool atomics = false;
  fi_wait_obj wait = FI_WAIT_NONE;
};

// The caller frees it. Dies if there is none.
fi_info* FindProvider(const FabricOptions& options);

class FabricPort {
 public:
  static constexpr size_t kNameBytes = 256;

  explicit FabricPort(const FabricOptions& options);
  FabricPort(const FabricPort&) = delete;
  FabricPort& operator=(const FabricPort&) = delete;
  ~FabricPort();

  // The addresses of all our endpoints, for the other side's AddPeers.
  std::string Names() const;
  void AddPeers(const std::string& names);

  // Makes one name reachable, and leaves it out of peers().
  fi_addr_t Insert(const char* name);

  // Lets peers read and write the memory, until the port closes.
  fid_mr* Expose(std::span<char> memory);

  // Fills a prefix of `entries` and returns its length. Dies on a failed operation.
  size_t Read(std::span<fi_cq_entry> entries) {
    const ssize_t count = fi_cq_read(queue_, entries.data(), entries.size());
    if (count < 0 && count != -FI_EAGAIN) DieOfCompletion(count);
    return count < 0 ? 0 : count;
  }

  const fi_info& info() const { return *info_; }
  fid_fabric* fabric() const { return fabric_; }
  fid_cq* queue() const { return queue_; }
  const std::vector<fid_ep*>& endpoints() const { return endpoints_; }
  const std::vector<fi_addr_t>& peers() const { return peers_; }

 private:
  void OpenEndpoint();
  [[noreturn]] void DieOfCompletion(ssize_t result);

  fi_info* info_ = nullptr;
  fid_fabric* fabric_ = nullptr;
  fid_domain* domain_ = nullptr;
  fid_av* addresses_ = nullptr;
  fid_cq* queue_ = nullptr;
  std::vector<fid_ep*> endpoints_;
  std::vector<fid_mr*> regions_;
  std::vector<fi_addr_t> peers_;
};

}  // namespace skua::bench

#endif  // SKUA_BENCH_PAIR_FABRIC_PORT_H_
