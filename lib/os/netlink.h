// Questions to the kernel's routing socket, in the calling thread's network namespace.
//
// An answer is there at once: the kernel makes it during the call.

#ifndef SKUA_OS_NETLINK_H_
#define SKUA_OS_NETLINK_H_

#include <linux/netlink.h>
#include <linux/rtnetlink.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "base/ip_host.h"

struct mnl_socket;

namespace skua::os {

// A list of netlink attributes. It points into a message.
class Attributes {
 public:
  explicit Attributes(base::Bytes bytes) : bytes_(bytes) {}

  // These give an empty value if the attribute is absent.
  base::Bytes Find(uint16_t type) const;
  std::optional<uint32_t> Number(uint16_t type) const;
  std::string Text(uint16_t type) const;
  std::optional<base::IpHost> Host(uint16_t type, uint32_t interface) const;

 private:
  base::Bytes bytes_;
};

// 4 or 16 bytes. `interface` is the scope, if it is a link-local address.
std::optional<base::IpHost> HostFromBytes(base::Bytes bytes, uint32_t interface);

// A fixed header, such as rtmsg, and then attributes.
class NetlinkMessage {
 public:
  explicit NetlinkMessage(base::Bytes bytes) : bytes_(bytes.begin(), bytes.end()) {}

  template <typename Header>
  static NetlinkMessage Of(const Header& header) {
    return NetlinkMessage(base::BytesOf(header));
  }
  void Add(uint16_t type, uint32_t number) { Add(type, base::BytesOf(number)); }
  void Add(uint16_t type, const base::IpHost& host);

  base::Bytes bytes() const { return bytes_; }

  // For a message of the kernel's, whose header is of the same type as that of the question.
  template <typename Header>
  Header header() const {
    return base::Load<Header>(bytes_.data());
  }
  template <typename Header>
  Attributes attributes() const {
    return Attributes(bytes().subspan(NLMSG_ALIGN(sizeof(Header))));
  }

 private:
  void Add(uint16_t type, base::Bytes value);

  std::vector<std::byte> bytes_;
};

struct NetlinkAnswer {
  int refusal = 0;           // The kernel's errno, if that is its answer.
  bool interrupted = false;  // The table changed while it was listed.
  std::vector<NetlinkMessage> messages;
};

// For one who asks often, and from one thread at a time. It stays in the namespace where it opened.
class RoutingSocket {
 public:
  // These fail if the kernel cannot be asked, with "cannot ACTION: reason". After an answer that
  // `most` has cut short, ask no more.
  absl::Status Open(const std::string& action);
  absl::StatusOr<NetlinkAnswer> Ask(uint16_t type, const NetlinkMessage& question,
                                    const std::string& action, uint16_t flags = 0, size_t most = 1);

 private:
  struct Closer {
    void operator()(mnl_socket* socket) const;
  };

  std::unique_ptr<mnl_socket, Closer> socket_;
  std::vector<std::byte> buffer_;
};

// This and the next open a socket of their own, so any thread may ask.
absl::StatusOr<NetlinkAnswer> AskKernel(uint16_t type, const NetlinkMessage& question,
                                        const std::string& action);

// The first `most` entries of a table, or a few more. `header` has no attributes.
absl::StatusOr<std::vector<NetlinkMessage>> ListKernelTable(uint16_t type,
                                                            const NetlinkMessage& header,
                                                            const std::string& action,
                                                            size_t most = SIZE_MAX);

}  // namespace skua::os

#endif  // SKUA_OS_NETLINK_H_
