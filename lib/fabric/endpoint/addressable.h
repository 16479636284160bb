// A handle with an address of its own: an endpoint of any type, or a scalable one.
//
// The port opens when the handle is enabled, or earlier if its name is asked for or set.

#ifndef SKUA_FABRIC_ENDPOINT_ADDRESSABLE_H_
#define SKUA_FABRIC_ENDPOINT_ADDRESSABLE_H_

#include <memory>

#include "fabric/address/address_vector.h"
#include "fabric/info/attributes.h"
#include "fabric/info/source.h"
#include "fabric/transfer/handle.h"

namespace skua::fabric {

class Addressable : public Handle {
 public:
  ~Addressable() override;

  // A reliable endpoint with an Open of its own calls this first.
  int Open();

  int SetName(void* name, size_t size) final;
  int GetName(void* name, size_t* size) override;

 protected:
  Addressable(Domain& domain, const Hints& description, size_t fclass, void* context);

  // The capabilities of each half, where the description leaves them to the whole.
  static fi_tx_attr TransmitAttributes(const Hints& description);
  static fi_rx_attr ReceiveAttributes(const Hints& description);

  // The part of Open that a datagram endpoint needs: the key is valid, and the default flags are
  // set.
  int CheckDescription();

  // Valid after that.
  const AuthKey& key() const { return *key_; }

  uint32_t format() const { return format_; }
  AddressVector* vector() const { return vector_.get(); }
  EventQueue* events() const { return events_ ? events_.get() : domain().events(); }
  OwnName wanted() const { return wanted_.value_or(OwnName()); }
  void set_wanted(Address wanted) { wanted_ = OwnName(wanted); }

  // The rest needs the lock.
  int OpenPortOnce();
  absl::StatusOr<std::unique_ptr<message::Endpoint>> OpenReliablePort(Address wanted);
  Address address() const { return address_; }
  int BindOther(fid_t other, uint64_t flags) override;
  int PermitSharedMemory(bool permitted) override;

  virtual absl::StatusOr<Address> OpenPort(Address wanted) = 0;

  // The program has read this name, and may give it to peers.
  virtual void Publish(Address /*name*/) {}

 private:
  const uint32_t format_;
  const absl::StatusOr<AuthKey> key_;
  const uint64_t transmit_op_flags_;
  const uint64_t receive_op_flags_;
  bool is_guarded_ = false;  // The domain's RegionGuard counts it.
  bool takes_neighbours_ = true;
  std::optional<OwnName> wanted_;  // Unset if the description's source is no address.
  Address address_;
  Address name_;  // Once it has been read.
  Use<AddressVector> vector_;
  Use<EventQueue> events_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ENDPOINT_ADDRESSABLE_H_
