// FI_EP_MSG: one connection. A client's is on a port that the domain's connections share, and an
// accepted one on its listener's.

#ifndef SKUA_FABRIC_ENDPOINT_CONNECTED_ENDPOINT_H_
#define SKUA_FABRIC_ENDPOINT_CONNECTED_ENDPOINT_H_

#include <memory>
#include <optional>
#include <string>

#include "cm/connection.h"
#include "fabric/endpoint/endpoint.h"
#include "fabric/endpoint/passive_endpoint.h"
#include "worker/relay_link.h"

namespace skua::fabric {

class ConnectedEndpoint final : public Endpoint {
 public:
  ConnectedEndpoint(Domain& domain, const Hints& description, void* context)
      : Endpoint(domain, description, context), origin_(description.info.handle) {}
  ~ConnectedEndpoint() override;
  int Open();

  int GetName(void* name, size_t* size) override;
  int GetPeer(void* name, size_t* size) override;
  int Connect(const void* name, const void* data, size_t size) override;
  int Accept(const void* data, size_t size) override;
  int Shutdown(uint64_t flags) override;

 private:
  int Enable() override;
  absl::StatusOr<Address> OpenPort(Address wanted) override;

  // Its port is not its own, so only the device can rule that out.
  int PermitSharedMemory(bool permitted) override { return permitted ? 0 : -FI_ENOPROTOOPT; }

  int OpenForRequest();
  absl::Status CheckCallersKey(KeyId shown);

  // Under the lock.
  int MakeConnection(size_t data_size);
  int AwaitGreeting(const cm::ConnectionRequest& request, uint64_t pass, base::Bytes data);
  cm::ConnectionManager* Redial(uint64_t ticket);
  void OnEvent(cm::ConnectionEvent event, Error cause, base::Bytes data);
  std::string Explain(cm::ConnectionEvent event, Error cause);

  ::fid* const origin_;                       // A request, a passive endpoint or null; for Open.
  std::shared_ptr<IncomingRequest> request_;  // Until it is accepted.

  // An accepted endpoint goes by its listener's name, as a socket does.
  std::shared_ptr<ListeningPort> listening_port_;
  std::shared_ptr<GuestPort> guest_port_;

  // The last two are from the domain's ConnectionPorts, and may be null.
  cm::ConnectionManager* manager_ = nullptr;
  cm::ConnectionManager* own_port_ = nullptr;
  cm::ConnectionManager* second_port_ = nullptr;

  worker::RelayLink* deadline_keeper_ = nullptr;  // While it waits for a greeting.
  std::string explanation_;                       // Of a failure that the engine does not know.
  Address asked_;                                 // The listener's name, as the client gave it.
  Address peer_name_;
  std::optional<cm::Connection> connection_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ENDPOINT_CONNECTED_ENDPOINT_H_
