// What the provider's tests share. They reach Skua only through libfabric, as a program would.
//
// SKUA_TEST_LINK=memif puts the two nodes of a test at the ends of a memif wire, and otherwise they
// use udp on loopback. A test waits on one node at a time: the other's progress thread answers for
// it.

#ifndef SKUA_TEST_FABRIC_RIG_H_
#define SKUA_TEST_FABRIC_RIG_H_

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

// Ends the test, by an exception, unless the call returns zero or more.
#define MUST(call) ::skua::test::Must((call), #call, __FILE__, __LINE__)

namespace skua::test {

// The values of names that libfabric 2.x warns of.
inline constexpr int kMrBasic = 1;
inline constexpr int kMrScalable = 2;
inline constexpr uint64_t kOrderStrict = 0x1ff;

inline constexpr int kPatienceMs = 30'000;
inline constexpr int kContextBits = 8;  // Of a node's address vector.

ssize_t Must(ssize_t result, const char* call, const char* file, int line);

// Calls `done` until it holds, and gives up after kPatienceMs.
[[nodiscard]] bool Eventually(const std::function<bool()>& done);

// Bytes that differ from place to place, and from seed to seed.
std::string Payload(size_t size, unsigned seed = 1);

// A number as an operation's context.
inline void* Context(uintptr_t number) { return reinterpret_cast<void*>(number); }

// One of the provider's counters, summed over this process.
uint64_t Counted(const char* name);

// The entries of a folder under /proc/self, such as "fd" or "task".
size_t CountOwn(const char* folder);

// Sets an environment variable while it lives.
class Setting {
 public:
  Setting(const char* name, const std::string& value);
  Setting(const Setting&) = delete;
  ~Setting();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

// The device strings of a link's two ends.
struct Link {
  Link();
  static bool IsMemif();

  std::string one;
  std::string other;
};

using Info = std::unique_ptr<fi_info, void (*)(fi_info*)>;

Info Owned(fi_info* info);
Info HintsForSkua();

// Null if the hints are declined.
Info Offer(const fi_info* hints, const char* node = nullptr, const char* service = nullptr,
           uint64_t flags = 0);

struct Recipe {
  fi_ep_type type = FI_EP_RDM;
  uint64_t caps = 0;
  std::function<void(fi_info& hints)> adjust;
  fi_wait_obj wait = FI_WAIT_UNSPEC;
  size_t queue_size = 0;
  uint64_t bind_flags = 0;  // For both queues.
  bool one_queue = false;   // For sends and receives alike.
  std::string options;      // Follow the device string, as in ",loss=10%".
};

// An entry of a completion queue. `err` is zero for a success. In 2.x an error too has its source
// just after the fields of 1.17.
struct Entry : fi_cq_err_entry {
  fi_addr_t source = FI_ADDR_NOTAVAIL;
};

// Waits for one. Next also insists on a success.
Entry NextOrError(fid_cq* queue);
Entry Next(fid_cq* queue);
bool IsEmpty(fid_cq* queue);

// An address of an endpoint or a listener.
sockaddr_in NameOf(fid_t object);

// A domain, with what endpoints are bound to. It closes all that it has, in any order that works.
class Node {
 public:
  explicit Node(const std::string& device, const Recipe& recipe = {});
  Node(const Node&) = delete;
  ~Node();

  template <typename T>
  T* Keep(T* object) {
    Remember(&object->fid);
    return object;
  }
  // Leaves it to the caller to close.
  void Forget(fid_t object);
  // Returns what fi_close does.
  int Close(fid_t object);
  int Close(fid_ep* object) { return Close(&object->fid); }

  fid_cq* OpenQueue(fi_cq_format format = FI_CQ_FORMAT_TAGGED, fid_wait* set = nullptr);
  fid_cntr* OpenCounter();
  fid_mr* Register(void* memory, size_t size, uint64_t access = FI_REMOTE_READ | FI_REMOTE_WRITE);

  // From `info` unless told otherwise. Only the second binds it, and only the third enables it.
  fid_ep* OpenBareEndpoint(fi_info* description = nullptr);
  fid_ep* OpenEndpoint(fi_info* description = nullptr);
  fid_ep* StartEndpoint(fi_info* description = nullptr);

  // A bound and enabled context of a scalable endpoint, for FI_TRANSMIT or FI_RECV.
  fid_ep* StartContext(fid_ep* scalable, int index, uint64_t direction, fid_cq* queue);

  fi_addr_t Insert(fid_ep* peer);

  Info info;
  fid_fabric* fabric = nullptr;
  fid_domain* domain = nullptr;
  fid_eq* events = nullptr;
  fid_av* vector = nullptr;
  fid_cq* sends = nullptr;
  fid_cq* receives = nullptr;

  // Set by a Pair.
  fid_ep* endpoint = nullptr;
  fi_addr_t peer = FI_ADDR_UNSPEC;

 private:
  explicit Node(const Recipe& recipe);

  void Remember(fid_t object);

  const Recipe recipe_;
  std::mutex mutex_;
  std::vector<fid_t> open_;
  std::atomic<uint64_t> next_key_ = 1;
};

// An entry of an event queue. `error` is zero unless it is one.
struct Event {
  uint32_t type = 0;
  int error = 0;
  fid_t source = nullptr;
  Info info = Owned(nullptr);
  std::string data;
};

Event NextEvent(fid_eq* queue);

fid_pep* Listen(Node& node);

// Connects two bound endpoints of FI_EP_MSG. `open` makes the server's from the request.
fid_ep* Connect(Node& client, fid_ep* endpoint, Node& server, fid_pep* listener,
                const std::function<fid_ep*(fi_info*)>& open = nullptr);

// Two nodes, each with an endpoint that can reach the other's.
struct Pair {
  // `prepare` sees each endpoint before it is enabled.
  explicit Pair(const Recipe& recipe = {},
                const std::function<void(Node&, fid_ep*)>& prepare = nullptr);

  Link link;
  Node a;
  Node b;
};

// Untagged, on the node's endpoint, to its peer and from anybody.
void Post(Node& node, std::string& room, void* context = nullptr);
void Send(Node& node, const std::string& bytes, void* context = nullptr);

// Sends an untagged message between the endpoints of two nodes, and expects it whole.
void ExpectDelivery(Node& from, Node& to, size_t size = 100);

}  // namespace skua::test

#endif  // SKUA_TEST_FABRIC_RIG_H_
