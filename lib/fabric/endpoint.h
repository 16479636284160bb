// What the three types of endpoint share: one half of each kind, perhaps on shared contexts.

#ifndef SKUA_FABRIC_ENDPOINT_H_
#define SKUA_FABRIC_ENDPOINT_H_

#include <optional>

#include "fabric/addressable.h"
#include "fabric/shared_context.h"

namespace skua::fabric {

class Endpoint : public Addressable {
 public:
  ~Endpoint() override;

 protected:
  Endpoint(Domain& domain, const Hints& description, void* context);

  Transmitter& transmitter() { return transmitter_; }
  Receiver& receiver() { return *receiver_; }

  // Under the lock: checks the bindings, opens the port and enables the receiver.
  int Prepare(bool needs_vector);

 private:
  int BindOther(fid_t other, uint64_t flags) final;

  Use<SharedTransmitContext> shared_transmit_;
  Use<SharedReceiveContext> shared_receive_;
  Transmitter transmitter_;
  std::optional<Receiver> receiver_;  // Made and destroyed under the lock.
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ENDPOINT_H_
