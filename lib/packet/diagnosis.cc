#include "packet/diagnosis.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "crypto/keyring.h"
#include "wire/packet.h"

namespace skua::packet {
namespace {

std::string DescribeKeyFault(KeyFault fault, KeyId id) {
  const std::string key = "the key with the id " + crypto::FormatKeyId(id);
  switch (fault) {
    case KeyFault::kWeHaveNone:
      return "the peer uses a key and this endpoint has none: add key_file=PATH to its device";
    case KeyFault::kPeerHasNone:
      return "the peer has no key, and this endpoint needs one: add key_file=PATH to the peer's "
             "device";
    case KeyFault::kPeerIsTooOld:
      return "the peer runs a version of Skua that has no keys: upgrade it";
    case KeyFault::kWeLackIt:
      return "wrong key: the peer uses " + key + ", which this endpoint does not have";
    case KeyFault::kWeLackItsNext:
      return "the peer keeps its old key, since this endpoint does not have " + key;
    case KeyFault::kPeerLacksIt:
      return "wrong key: the peer does not have " + key;
    case KeyFault::kRemovedHere:
      return key + " was removed from this endpoint";
    case KeyFault::kRemovedThere:
      return "the peer has removed " + key;
    case KeyFault::kUnsignedReset:
    case KeyFault::kNone:
      break;
  }
  return "the peer did not answer before the deadline; it seems to have restarted without " + key;
}

}  // namespace

std::string Diagnosis::Describe(const base::HostTable& hosts) const {
  if (key_fault != KeyFault::kNone) return DescribeKeyFault(key_fault, key);
  if (has_vanished) return "the peer, on this host, has gone without closing its endpoint";
  using Kind = link::Trouble::Kind;
  const std::optional<base::IpHost> found = hosts.Find(remote);
  const std::string host = found ? found->ToString() : "the peer";
  if (error == Error::kPathMtu) {
    return absl::StrCat("packets ", trouble == Kind::kTooBig ? "over " : "of ", bytes,
                        " bytes do not arrive at ", host, ": the path MTU is ",
                        splits ? "below the 576 bytes that Skua needs"
                               : "too small, and the peer is too old to take packets in pieces");
  }
  switch (error == Error::kPeerTimeout ? trouble : Kind::kNone) {
    case Kind::kNoRoute:
      return absl::StrCat("no route to ", host);
    case Kind::kNoHost:
      return absl::StrCat("no route to ", host, ": the host is down, or not on its network");
    case Kind::kNoListener:
      return absl::StrCat("nothing listens on that port at ", hosts.Format(remote));
    case Kind::kForbidden:
      return absl::StrCat("a firewall or a route forbids packets to ", hosts.Format(remote));
    case Kind::kLinkDown:
      return absl::StrCat("the link to ", host, " is down");
    case Kind::kNoOwnAddress:
      return absl::StrCat("the endpoint has no ", remote.is_ipv6() ? "IPv6" : "IPv4",
                          " address from which to reach ", host);
    case Kind::kNone:
    case Kind::kTooBig:
      break;
  }
  return skua::Describe(error);
}

Diagnosis Diagnose(const Symptoms& symptoms) {
  using Kind = link::Trouble::Kind;
  constexpr size_t kSmallPacketBytes = 256;
  Diagnosis found = {.remote = symptoms.remote,
                     .error = Error::kPeerTimeout,
                     .bytes = static_cast<uint16_t>(symptoms.oldest_packet_bytes),
                     .splits = symptoms.splits,
                     .key_fault = symptoms.key_fault,
                     .key = symptoms.key};
  const link::Trouble& trouble = symptoms.trouble;
  const bool may_be_too_long =
      found.bytes > kSmallPacketBytes && (!found.splits || found.bytes <= wire::kLeastFrameBytes);
  if (found.key_fault != KeyFault::kNone) {
    found.error = Error::kUnauthenticated;
  } else if (trouble.kind == Kind::kTooBig && found.bytes > trouble.max_datagram_bytes) {
    found.error = Error::kPathMtu;
    found.trouble = trouble.kind;
    found.bytes = trouble.max_datagram_bytes;
  } else if (may_be_too_long && symptoms.answers_small_packets) {
    found.error = Error::kPathMtu;
  } else if (trouble.kind != Kind::kTooBig && trouble.kind != Kind::kNone) {
    found.trouble = trouble.kind;
  } else if (symptoms.had_unsigned_reset) {
    // Anyone can have sent that, so it comes last.
    found.key_fault = KeyFault::kUnsignedReset;
  }
  return found;
}

}  // namespace skua::packet
