// A handle with an address of its own: an endpoint of any type, or a scalable one.
//
// The port opens when the handle is enabled, or earlier if its name is asked for or set.

#ifndef SKUA_FABRIC_ENDPOINT_ADDRESSABLE_H_
#define SKUA_FABRIC_ENDPOINT_ADDRESSABLE_H_

#include "fabric/address/address_vector.h"
#include "fabric/info/attributes.h"
#include "fabric/transfer/handle.h"

namespace skua::fabric {

class Addressable : public Handle {
 public:
  int SetName(void* name, size_t size) final;
  int GetName(void* name, size_t* size) override;

 protected:
  Addressable(Domain& domain, const Hints& description, size_t fclass, void* context);

  // The capabilities of each half, where the description leaves them to the whole.
  static fi_tx_attr TransmitAttributes(const Hints& description);
  static fi_rx_attr ReceiveAttributes(const Hints& description);

  uint32_t format() const { return format_; }
  AddressVector* vector() const { return vector_.get(); }
  EventQueue* events() const { return events_ ? events_.get() : domain().events(); }
  void set_wanted(Address wanted) { wanted_ = wanted; }

  // The rest needs the lock.
  int OpenPortOnce();
  Address address() const { return address_; }
  int BindOther(fid_t other, uint64_t flags) override;

  virtual absl::StatusOr<Address> OpenPort(Address wanted) = 0;

 private:
  const uint32_t format_;
  std::optional<Address> wanted_;  // Unset if the description's source is no address.
  Address address_;
  Use<AddressVector> vector_;
  Use<EventQueue> events_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ENDPOINT_ADDRESSABLE_H_
