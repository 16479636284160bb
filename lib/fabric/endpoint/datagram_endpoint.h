// FI_EP_DGRAM: a port whose datagrams pass the reliable layers by.

#ifndef SKUA_FABRIC_ENDPOINT_DATAGRAM_ENDPOINT_H_
#define SKUA_FABRIC_ENDPOINT_DATAGRAM_ENDPOINT_H_

#include <memory>

#include "datagram/datagram.h"
#include "fabric/endpoint/endpoint.h"

namespace skua::fabric {

class DatagramEndpoint final : public Endpoint {
 public:
  DatagramEndpoint(Domain& domain, const Hints& description, void* context);
  ~DatagramEndpoint() override;
  int Open();

 private:
  bool is_reliable() const override { return false; }
  int Enable() override;
  absl::StatusOr<Address> OpenPort(Address wanted) override;

  const datagram::DatagramFormat datagram_format_;
  std::unique_ptr<datagram::DatagramPort> port_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ENDPOINT_DATAGRAM_ENDPOINT_H_
