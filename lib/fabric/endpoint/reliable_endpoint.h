// FI_EP_RDM: a port of the message engine, with one channel.

#ifndef SKUA_FABRIC_ENDPOINT_RELIABLE_ENDPOINT_H_
#define SKUA_FABRIC_ENDPOINT_RELIABLE_ENDPOINT_H_

#include <memory>

#include "fabric/endpoint/endpoint.h"

namespace skua::fabric {

class ReliableEndpoint final : public Endpoint {
 public:
  ReliableEndpoint(Domain& domain, const Hints& description, void* context)
      : Endpoint(domain, description, context) {}
  ~ReliableEndpoint() override;

 private:
  int Enable() override;
  absl::StatusOr<Address> OpenPort(Address wanted) override;
  void Publish(Address name) override { port_->PublishAs(name); }

  std::unique_ptr<message::Endpoint> port_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ENDPOINT_RELIABLE_ENDPOINT_H_
