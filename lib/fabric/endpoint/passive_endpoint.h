// fid_pep. It belongs to no domain, so it has a worker of its own, which only its progress thread
// polls.

#ifndef SKUA_FABRIC_ENDPOINT_PASSIVE_ENDPOINT_H_
#define SKUA_FABRIC_ENDPOINT_PASSIVE_ENDPOINT_H_

#include <rdma/fi_endpoint.h>

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "base/intrusive_list.h"
#include "cm/connection.h"
#include "fabric/domain/worker.h"
#include "fabric/event/event_queue.h"

namespace skua::fabric {

class PassiveEndpoint;

// The handle in an FI_CONNREQ event. Its listener keeps it until it is answered or the listener
// closes, and so does the endpoint that claims it.
class IncomingRequest : public fid, public std::enable_shared_from_this<IncomingRequest> {
 public:
  using Fid = fid;

  IncomingRequest(PassiveEndpoint& owner, Address listener, const cm::ConnectionRequest& request);

  Address listener() const { return listener_; }
  const cm::ConnectionRequest& request() const { return request_; }

  // Tells the client which port will answer. Null if it has been claimed or answered before.
  std::shared_ptr<IncomingRequest> Claim(Address acceptor);
  bool claimed() const { return claimed_; }

  // True for the first caller, who then accepts or rejects.
  bool Answer() { return !answered_.exchange(true); }
  bool answered() const { return answered_; }

 private:
  PassiveEndpoint& owner_;
  const Address listener_;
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

  void Refer(const cm::ConnectionRequest& request, Address acceptor);

  // Frees its address for an active endpoint to take. Nothing if it is listening.
  std::optional<Address> GiveUpAddress();

 private:
  // Under the lock.
  int OpenPortOnce();
  void ClosePort();  // Lets go of it while the port lingers.
  std::shared_ptr<IncomingRequest> OwnRequest(fid_t handle) const;
  bool OnRequest(const cm::ConnectionRequest& request, base::Bytes data);

  Use<Fabric> fabric_;
  Use<EventQueue> events_;
  Info info_;
  Worker worker_;
  bool opened_ = false;
  bool listening_ = false;
  size_t backlog_ = 4096;
  Address address_;  // What is wanted, until the port opens.
  std::unique_ptr<message::Endpoint> port_;
  std::optional<cm::ConnectionManager> manager_;
  std::vector<std::shared_ptr<IncomingRequest>> requests_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ENDPOINT_PASSIVE_ENDPOINT_H_
