// A scalable endpoint: one port, with a channel for each receive context.
//
// Receive contexts exist from the start, so a message for one that is not yet open waits for it.

#ifndef SKUA_FABRIC_ENDPOINT_SCALABLE_ENDPOINT_H_
#define SKUA_FABRIC_ENDPOINT_SCALABLE_ENDPOINT_H_

#include <memory>
#include <vector>

#include "fabric/endpoint/addressable.h"

namespace skua::fabric {

class ScalableEndpoint final : public Addressable {
 public:
  ScalableEndpoint(Domain& domain, const Hints& description, void* context);
  ~ScalableEndpoint() override;
  int Open();

  int OpenTransmitContext(int index, fi_tx_attr* attributes, fid_ep** handle,
                          void* context) override;
  int OpenReceiveContext(int index, fi_rx_attr* attributes, fid_ep** handle,
                         void* context) override;

 private:
  class TransmitContext;
  class ReceiveContext;

  struct ReceiveSlot {
    std::unique_ptr<RxContext> rx;  // Null after its context has closed.
    bool taken = false;
  };

  int Enable() override;
  absl::StatusOr<Address> OpenPort(Address wanted) override;
  void Publish(Address name) override { port_->PublishAs(name); }
  int BindAgain(fid_t other);
  void FillSlot(size_t index);

  const fi_tx_attr transmit_attributes_;
  const fi_rx_attr receive_attributes_;
  const size_t transmit_count_;
  const size_t receive_count_;
  std::vector<bool> transmit_taken_;
  std::vector<ReceiveSlot> receive_slots_;
  std::unique_ptr<message::Endpoint> port_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ENDPOINT_SCALABLE_ENDPOINT_H_
