// FI_EP_MSG: one connection, on a port that the domain's connections share.

#ifndef SKUA_FABRIC_ENDPOINT_CONNECTED_ENDPOINT_H_
#define SKUA_FABRIC_ENDPOINT_CONNECTED_ENDPOINT_H_

#include <optional>

#include "cm/connection.h"
#include "fabric/endpoint/endpoint.h"
#include "fabric/endpoint/passive_endpoint.h"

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

  // Under the lock.
  int MakeConnection(size_t data_size);
  void OnEvent(cm::ConnectionEvent event, Error cause, base::Bytes data);

  ::fid* const origin_;                       // A request, a passive endpoint or null; for Open.
  std::shared_ptr<IncomingRequest> request_;  // Until it is accepted.
  Address listener_;  // An accepted endpoint goes by its listener's name, as a socket does.
  Address peer_name_;
  cm::ConnectionManager* manager_ = nullptr;
  std::optional<cm::Connection> connection_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ENDPOINT_CONNECTED_ENDPOINT_H_
