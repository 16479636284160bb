// What the three types of endpoint share: one half of each kind, perhaps on shared contexts.

#ifndef SKUA_FABRIC_ENDPOINT_ENDPOINT_H_
#define SKUA_FABRIC_ENDPOINT_ENDPOINT_H_

#include <optional>

#include "fabric/endpoint/addressable.h"
#include "fabric/endpoint/shared_context.h"

namespace skua::fabric {

class Endpoint : public Addressable {
 public:
  ~Endpoint() override;

 protected:
  Endpoint(Domain& domain, const Hints& description, void* context);

  TxContext& tx() { return tx_; }
  RxContext& rx() { return *rx_; }

  // Under the lock: checks the bindings, opens the port and enables the receiving half.
  int Prepare(bool needs_vector);

 private:
  int BindOther(fid_t other, uint64_t flags) final;
  int BindLate(fid_t other, uint64_t flags) final;
  int ShareTransmits(SharedTransmitContext& context);

  bool shares_transmits_ = false;
  Use<SharedTransmitContext> shared_transmit_;  // Unless it was bound late.
  Use<SharedReceiveContext> shared_receive_;
  TxContext tx_;
  std::optional<RxContext> rx_;  // Made and destroyed under the lock.
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ENDPOINT_ENDPOINT_H_
