// A peer that is worked by hand. It makes a true handshake with a node, and then sends whatever it
// is told to with a valid checksum, or with the node's first key, so tests reach the checks that
// lie behind that.
//
// It has no state in the network, but takes over its filter: one puppet at a time hears answers.
// It aborts the process if the node sends it anything malformed.

#ifndef SKUA_CLUSTER_PUPPET_H_
#define SKUA_CLUSTER_PUPPET_H_

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "cluster/cluster.h"
#include "cluster/puppet_keys.h"
#include "cluster/puppet_rings.h"
#include "wire/notice.h"
#include "wire/packet.h"
#include "wire/record.h"

namespace skua::test {

class Puppet {
 public:
  using Datagram = std::vector<std::byte>;

  static constexpr Address kAddress = Address::FromIpv4(0x0b000001, 9);

  Puppet(Cluster& cluster, Node& node, Address address = kAddress);
  Puppet(const Puppet&) = delete;
  Puppet& operator=(const Puppet&) = delete;
  ~Puppet();

  // The two halves of the handshake. Each tells whether the node gave the right answer.
  bool Greet();
  bool Confirm();
  bool Connect() { return Greet() && Confirm(); }
  // For a node on a machine, with no key. From then on its data and acks go by rings.
  bool ConnectLocally();
  PuppetRings* rings() { return rings_ ? &*rings_ : nullptr; }
  // Lets the node see what has been done to the rings, and answer.
  void Ring();
  // It offers no feature, unless one is set here first.
  wire::Handshake& terms() { return terms_; }

  // For this connection, with the next packet number, and acknowledging nothing new.
  wire::Header HeaderFor(wire::PacketType type) const;

  // Each of these lets the node take the datagram and answer before it returns.
  void SendRaw(base::Bytes datagram);
  void Send(const wire::Header& header, base::Bytes body = {});
  void SendData(base::Bytes body, uint8_t flags = 0);
  void SendRecord(wire::StreamId stream, const wire::Record& record, base::Bytes body = {});
  void SendRecord(wire::Lane lane, const wire::Record& record, base::Bytes body = {}) {
    SendRecord(wire::StreamId(lane), record, body);
  }
  // For a neighbour: the record's payload is this loan.
  void SendLentRecord(wire::StreamId stream, const wire::Record& record, const wire::Loan& loan);
  void SendNotice(const wire::Notice& notice);
  void SendChunk(const wire::Chunk& chunk);

  // Acknowledges every packet that the node has sent.
  void AcknowledgeAll();

  // Leave a gap.
  void SkipPackets(uint32_t count) { next_number_ = next_number_ + count; }
  void SkipRecords(wire::StreamId stream, uint32_t count);
  void SkipRecords(wire::Lane lane, uint32_t count) { SkipRecords(wire::StreamId(lane), count); }

  // What follows comes from there. The node has to challenge that address, and Respond answers.
  void MoveTo(Address address) { address_ = address; }
  void Respond();

  size_t bytes_sent() const { return bytes_sent_; }
  size_t bytes_heard() const { return bytes_heard_; }

  // What the node has sent, without payloads.
  const std::vector<wire::Record>& records() const { return records_; }
  const std::vector<wire::Notice>& notices() const { return notices_; }

 private:
  Datagram NextFrame(wire::StreamId stream, const wire::Record& record, base::Bytes body);
  void Hear(base::Bytes datagram);
  void HearData(base::Bytes body);

  Cluster& cluster_;
  Node& node_;
  Address address_;
  std::optional<PuppetKeys> keys_;
  std::optional<PuppetRings> rings_;
  uint32_t door_ = 0;
  uint64_t token_ = 0;  // Of the last path challenge.
  wire::Handshake terms_;
  wire::PacketType last_heard_ = wire::PacketType::kReset;
  wire::PacketNumber next_number_;
  wire::PacketNumber acknowledged_;
  wire::PacketNumber heard_through_;
  std::map<uint32_t, wire::Position> positions_;  // By stream.
  size_t bytes_sent_ = 0;
  size_t bytes_heard_ = 0;
  std::vector<wire::Record> records_;
  std::vector<wire::Notice> notices_;
};

}  // namespace skua::test

#endif  // SKUA_CLUSTER_PUPPET_H_
