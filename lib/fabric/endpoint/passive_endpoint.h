// fid_pep: a listener and its requests. It belongs to no domain, though its port is usually on a
// domain's worker.

#ifndef SKUA_FABRIC_ENDPOINT_PASSIVE_ENDPOINT_H_
#define SKUA_FABRIC_ENDPOINT_PASSIVE_ENDPOINT_H_

#include <rdma/fi_endpoint.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/intrusive_list.h"
#include "cm/connection.h"
#include "fabric/domain/listening_port.h"
#include "fabric/domain/worker.h"
#include "fabric/event/event_queue.h"
#include "fabric/info/source.h"

namespace skua::fabric {

// The handle in an FI_CONNREQ event. Its listener keeps it until it is answered or the listener
// closes, and so does the endpoint that claims it.
class IncomingRequest : public fid {
 public:
  using Fid = fid;

  IncomingRequest(std::shared_ptr<ListeningPort> port, const cm::ConnectionRequest& request);

  const std::shared_ptr<ListeningPort>& port() const { return port_; }
  const cm::ConnectionRequest& request() const { return request_; }

  // False if it has been claimed or answered before.
  bool Claim() { return !answered_ && !claimed_.exchange(true); }
  bool claimed() const { return claimed_; }

  // True for the first caller, who then accepts or rejects.
  bool Answer() { return !answered_.exchange(true); }
  bool answered() const { return answered_; }

 private:
  const std::shared_ptr<ListeningPort> port_;
  const cm::ConnectionRequest request_;
  std::atomic<bool> claimed_ = false;
  std::atomic<bool> answered_ = false;
};

// Its listener owns it, so closing it does nothing.
template <>
struct BasicOps<IncomingRequest> {
  static fi_ops table;
};

class PassiveEndpoint : public fid_pep, public Object, public base::ListNode<PassiveEndpoint> {
 public:
  using Fid = fid_pep;

  // The handle in an fi_info may outlive its object, so it is looked up and never followed.
  // These return null if it names nothing that is open.
  static PassiveEndpoint* Find(fid_t handle);
  static std::shared_ptr<IncomingRequest> FindRequest(fid_t handle);

  PassiveEndpoint(Fabric& fabric, const fi_info& info, void* context);
  ~PassiveEndpoint();
  int Open();
  int Bind(fid_t other, uint64_t flags);
  int Control(int command, void* argument);

  int GetOption(int level, int name, void* value, size_t* size);
  int SetName(void* name, size_t size);
  int GetName(void* name, size_t* size);
  int Listen();
  int Reject(fid_t handle, const void* data, size_t size);

  const AuthKey& key() const { return key_; }

  // Frees its address for an active endpoint to take. Nothing if it is listening.
  std::optional<Address> GiveUpAddress();

 private:
  // Under `port_mutex_`.
  int OpenPortOnce();
  void ClosePort();

  std::shared_ptr<IncomingRequest> OwnRequest(fid_t handle);
  bool OnRequest(const cm::ConnectionRequest& request, base::Bytes data);

  Use<Fabric> fabric_;
  Use<EventQueue> events_;
  Info info_;  // With its auth_key, which each request is to carry.
  AuthKey key_;
  std::shared_ptr<Worker> worker_;  // Where its port is to open. Null until it has opened itself.

  std::mutex port_mutex_;  // Taken before any worker's lock. What it guards is fixed by Listen.
  bool listening_ = false;
  OwnName own_name_;
  Address address_;  // What is wanted, until the port opens.
  std::shared_ptr<ListeningPort> port_;

  std::mutex requests_mutex_;  // Taken after any worker's lock.
  size_t backlog_ = 4096;
  std::vector<std::shared_ptr<IncomingRequest>> requests_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ENDPOINT_PASSIVE_ENDPOINT_H_
