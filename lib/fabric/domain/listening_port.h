// The port of a listener, which also carries all the connections that are accepted from it.
//
// The listener, its requests and those connections each hold a reference, and the port closes with
// the last. An endpoint on the port's own worker, with the port's own auth_key, uses its connection
// manager directly. Any other has a GuestPort. All calls, and letting go of a reference, are made
// under no worker's lock.

#ifndef SKUA_FABRIC_DOMAIN_LISTENING_PORT_H_
#define SKUA_FABRIC_DOMAIN_LISTENING_PORT_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "cm/connection.h"
#include "fabric/domain/worker.h"
#include "fabric/info/auth_key.h"
#include "worker/port_switch.h"

namespace skua::fabric {

class GuestPort;

class ListeningPort : public std::enable_shared_from_this<ListeningPort> {
 public:
  // For a listener. If connections keep an earlier one's port open at this address, that is the
  // result, on whichever worker it is, or an error if it has another key.
  static absl::StatusOr<std::shared_ptr<ListeningPort>> Open(Worker& worker, Address wanted,
                                                             const AuthKey& key);

  ListeningPort(const ListeningPort&) = delete;
  ListeningPort& operator=(const ListeningPort&) = delete;
  ~ListeningPort();

  Address wanted() const { return wanted_; }
  Address address() const { return address_; }
  const AuthKey& key() const { return key_; }
  Worker& worker() const { return *worker_; }
  cm::ConnectionManager& manager() { return *manager_; }  // Use it under that worker's lock.

  void Listen(cm::ConnectionManager::RequestHook hook);

  // The listener has gone. Requests are refused until another comes.
  void Abandon();

  // As in cm::ConnectionManager.
  void Reject(const cm::ConnectionRequest& request, base::Bytes data);
  void Refer(const cm::ConnectionRequest& request, Address acceptor);
  void Redirect(const cm::ConnectionRequest& request, const cm::Redirection& redirection);

  // `worker` outlives the result.
  absl::StatusOr<std::shared_ptr<GuestPort>> OpenGuestPort(Worker& worker, const AuthKey& key);

 private:
  friend class GuestPort;

  struct Guest {
    const Worker* worker;
    KeyId key;
    std::weak_ptr<GuestPort> reference;
  };

  ListeningPort(Worker& worker, Address wanted, AuthKey key)
      : worker_(worker.shared_from_this()), wanted_(wanted), key_(std::move(key)) {}

  const std::shared_ptr<Worker> worker_;
  const Address wanted_;
  const AuthKey key_;
  Address address_;
  std::atomic<bool> has_listener_ = true;
  std::unique_ptr<message::Endpoint> endpoint_;
  std::optional<cm::ConnectionManager> manager_;

  std::mutex guests_mutex_;  // Taken before any worker's lock.
  std::optional<worker::PortSwitch> switch_;
  std::vector<Guest> guests_;
};

// One further worker's share of a listening port: an endpoint of its own, with its own peers, keys
// and regions, whose packets the port's worker relays. It closes with its last connection.
class GuestPort {
 public:
  GuestPort(const GuestPort&) = delete;
  GuestPort& operator=(const GuestPort&) = delete;
  ~GuestPort();

  // Under the lock of the guest's worker.
  cm::ConnectionManager& manager() { return *manager_; }
  cm::Redirection DrawRedirection() const;

 private:
  friend class ListeningPort;

  GuestPort(ListeningPort& host, Worker& worker)
      : host_(host.shared_from_this()), worker_(worker) {}

  absl::Status Open(const AuthKey& key);

  const std::shared_ptr<ListeningPort> host_;
  Worker& worker_;
  uint64_t ticket_ = 0;
  std::unique_ptr<message::Endpoint> endpoint_;
  std::optional<cm::ConnectionManager> manager_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_DOMAIN_LISTENING_PORT_H_
