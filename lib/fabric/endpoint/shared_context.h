// Contexts that several endpoints share. Completions go to the endpoint concerned.

#ifndef SKUA_FABRIC_ENDPOINT_SHARED_CONTEXT_H_
#define SKUA_FABRIC_ENDPOINT_SHARED_CONTEXT_H_

#include <optional>

#include "fabric/transfer/handle.h"

namespace skua::fabric {

// All endpoints of a domain already share its transmit queue and pools, so this adds only default
// flags and a traffic class.
class SharedTransmitContext : public fid_stx, public Object {
 public:
  using Fid = fid_stx;

  SharedTransmitContext(Domain& domain, const fi_tx_attr& attributes, void* context);
  int Open() const;

  Domain& domain() const { return *domain_; }
  uint64_t flags() const { return flags_; }
  uint32_t tclass() const { return tclass_; }

 private:
  Use<Domain> domain_;
  const uint64_t flags_;
  const uint32_t tclass_;
};

// Takes receives from the start. It serves datagram endpoints if its domain was opened for those,
// and the two reliable types otherwise.
class SharedReceiveContext final : public Handle {
 public:
  SharedReceiveContext(Domain& domain, fi_rx_attr attributes, void* context);
  ~SharedReceiveContext() override;
  int Open() { return SetDefaultFlags(0, flags_); }

  RxContext& rx() { return *rx_; }

 private:
  bool is_reliable() const override;
  int Enable() override { return 0; }

  const uint64_t flags_;
  std::optional<RxContext> rx_;  // Made and destroyed under the lock.
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ENDPOINT_SHARED_CONTEXT_H_
