// A kernel UDP socket on one host and port, which hears from the kernel why a datagram failed.

#ifndef SKUA_VERBS_NOTICE_SOCKET_H_
#define SKUA_VERBS_NOTICE_SOCKET_H_

#include <skua/address.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "link/link.h"
#include "os/descriptor.h"

namespace skua::verbs {

class NoticeSocket {
 public:
  // A zero port is any of the kernel's ephemeral ones. `hosts` and `troubles` outlive it.
  static absl::StatusOr<NoticeSocket> Open(const base::IpHost& host, uint16_t port,
                                           base::HostCache& hosts, link::TroubleQueue& troubles);

  // On a socket that is bound to `local`, and that other links may use too.
  NoticeSocket(std::shared_ptr<const os::Descriptor> descriptor, Address local,
               base::HostCache& hosts, link::TroubleQueue& troubles)
      : descriptor_(std::move(descriptor)), local_(local), hosts_(&hosts), troubles_(&troubles) {}

  Address local() const { return local_; }
  int descriptor() const { return descriptor_->get(); }
  const std::shared_ptr<const os::Descriptor>& shared_descriptor() const { return descriptor_; }

  // A refusal becomes a trouble.
  void Send(const base::IpHost& host, uint16_t port, base::Bytes bytes) const;

  // The size and source of one datagram, or nothing.
  std::optional<std::pair<size_t, Address>> Receive(base::MutableBytes bytes) const;

  // Turns what ICMP has reported into troubles. Returns whether there was any.
  bool ReadErrors() const;

 private:
  std::shared_ptr<const os::Descriptor> descriptor_;
  Address local_;
  base::HostCache* hosts_;
  link::TroubleQueue* troubles_;
};

}  // namespace skua::verbs

#endif  // SKUA_VERBS_NOTICE_SOCKET_H_
