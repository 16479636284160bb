#include "cluster/puppet.h"

#include <algorithm>
#include <cstdlib>

#include "base/keyed_hash.h"
#include "wire/feature_bits.h"

namespace skua::test {

using wire::PacketType;

Puppet::Puppet(Cluster& cluster, Node& node, Address address)
    : cluster_(cluster),
      node_(node),
      address_(address),
      terms_{.initiator = {.incarnation = cluster.random().Next(),
                           .connection = static_cast<uint32_t>(cluster.random().Next()) | 1U,
                           .first_number = wire::PacketNumber(UINT32_MAX - 5),
                           .max_frame_bytes = 1472}},
      next_number_(terms_.initiator.first_number) {
  positions_[0] = positions_[1] = wire::Position(next_number_.value());
  if (const NodeOptions& options = node.options(); !options.keys.empty()) {
    keys_.emplace(cluster, options.keys.front(), options.first_count);
  }
  cluster.network().SetFilter([this](const sim::Frame& frame) {
    if (frame.destination != address_) return sim::Verdict();
    Hear(frame.payload);
    return sim::Verdict{.copies = 0};
  });
}

Puppet::~Puppet() { cluster_.network().SetFilter(nullptr); }

bool Puppet::Greet() {
  Send({.version_and_type = wire::VersionAndType(PacketType::kHello)},
       std::as_bytes(std::span(&terms_, 1)));
  return last_heard_ == PacketType::kChallenge;
}

bool Puppet::Confirm() {
  Send({.version_and_type = wire::VersionAndType(PacketType::kConfirm)},
       std::as_bytes(std::span(&terms_, 1)));
  return last_heard_ == (keys_ ? PacketType::kAccept : PacketType::kAck);
}

bool Puppet::ConnectLocally() {
  const uint64_t machine = node_.options().machine;
  terms_.initiator.features |= wire::kLocalRings;
  terms_.cookie =
      base::KeyedHash({machine, 0}, {terms_.initiator.incarnation, terms_.initiator.connection});
  PuppetRings& rings = rings_.emplace(cluster_.machine(machine));
  if (!Greet() || !rings.Call(door_, terms_) || !Confirm() || !rings.Conclude()) rings_.reset();
  return rings_.has_value();
}

void Puppet::Ring() {
  rings_->Wake();
  cluster_.RunFor(std::chrono::microseconds(10));
  rings_->Read([this](base::Bytes body) {
    ++heard_through_;
    if (!body.empty()) HearData(body);
  });
}

wire::Header Puppet::HeaderFor(PacketType type) const {
  return {.version_and_type = wire::VersionAndType(type),
          .connection = terms_.acceptor.connection,
          .number = next_number_,
          .ack = acknowledged_};
}

void Puppet::Respond() {
  const uint64_t response = base::KeyedHash({terms_.cookie, 0}, {token_});
  wire::Header header = HeaderFor(PacketType::kPathResponse);
  header.number = wire::PacketNumber(static_cast<uint32_t>(response));
  header.ack = wire::PacketNumber(static_cast<uint32_t>(response >> 32U));
  Send(header);
}

void Puppet::SendRaw(base::Bytes datagram) {
  bytes_sent_ += datagram.size();
  cluster_.network().Inject(address_, node_.address(), datagram);
  cluster_.RunFor(std::chrono::microseconds(10));
}

void Puppet::Send(const wire::Header& header, base::Bytes body) {
  if (keys_) return SendRaw(keys_->Wrap(header, body));
  Datagram datagram(wire::kHeaderBytes + body.size());
  std::ranges::copy(body, datagram.begin() + wire::kHeaderBytes);
  wire::Seal(header, datagram);
  SendRaw(datagram);
}

void Puppet::SendData(base::Bytes body, uint8_t flags) {
  wire::Header header = HeaderFor(PacketType::kData);
  header.flags = flags;
  ++next_number_;
  if (!rings_) return Send(header, body);
  rings_->Write(body, header.ack, flags);
  Ring();
}

void Puppet::SendRecord(wire::StreamId stream, const wire::Record& record, base::Bytes body) {
  SendData(NextFrame(stream, record, body));
}

void Puppet::SendLentRecord(wire::StreamId stream, const wire::Record& record,
                            const wire::Loan& loan) {
  Datagram frame = NextFrame(stream, record, {});
  frame.insert(frame.begin(), wire::kLentRecordHeaderBytes, std::byte());
  base::Store(frame.data(), wire::Lane::kLentRecord);
  base::Store(&frame[1], loan);
  SendData(frame);
}

Puppet::Datagram Puppet::NextFrame(wire::StreamId stream, const wire::Record& record,
                                   base::Bytes body) {
  Datagram frame((stream.is_further() ? wire::kStreamHeaderBytes : wire::kLaneHeaderBytes) +
                 wire::kRecordHeaderBytes[record.fields] + body.size());
  wire::Writer out(frame.data());
  out.Put(stream.lane());
  out.Put(positions_[stream.value()]);
  if (stream.is_further()) out.Put(stream);
  std::ranges::copy(body,
                    wire::EncodeRecord(out.at(), record, record.kind, record.fields, body.size()));
  SkipRecords(stream, 1);
  return frame;
}

void Puppet::SkipRecords(wire::StreamId stream, uint32_t count) {
  wire::Position& position = positions_[stream.value()];
  position = position + count;
}

void Puppet::SendNotice(const wire::Notice& notice) {
  Datagram frame(1 + wire::EncodedBytes(notice));
  base::Store(frame.data(), wire::Lane::kNotices);
  wire::EncodeNotice(&frame[1], notice);
  SendData(frame);
}

void Puppet::SendChunk(const wire::Chunk& chunk) {
  Datagram frame(wire::ChunkHeaderBytes(chunk.sink_is_read) + chunk.payload.size());
  std::ranges::copy(chunk.payload, wire::EncodeChunk(frame.data(), chunk));
  SendData(frame);
}

void Puppet::AcknowledgeAll() {
  acknowledged_ = heard_through_;
  if (rings_) {
    rings_->SetCursor({.ack = acknowledged_});
    return Ring();
  }
  const wire::AckTotals totals;
  Send(HeaderFor(PacketType::kAck), std::as_bytes(std::span(&totals, 1)));
}

void Puppet::Hear(base::Bytes datagram) {
  bytes_heard_ += datagram.size();
  wire::Packet packet;
  // An earlier puppet's connection may still send to this address.
  const wire::HeaderView header(datagram.data());
  const bool is_handshake =
      header.type() == PacketType::kChallenge || header.type() == PacketType::kAccept;
  if (keys_ && (wire::IsSealed(header) || is_handshake) &&
      (header.type() == PacketType::kChallenge
           ? base::Load<wire::Offer>(&datagram[wire::kHeaderBytes]).connection
           : header.connection()) != terms_.initiator.connection) {
    return;
  }
  if (keys_ ? !keys_->Unwrap(datagram, packet)
            : wire::Parse(datagram, packet) != wire::Verdict::kValid) {
    std::abort();
  }
  last_heard_ = packet.header.type();
  if (last_heard_ == PacketType::kChallenge) {
    terms_ = base::Load<wire::Handshake>(packet.body.data());
    door_ = packet.header.ack.value();
    acknowledged_ = heard_through_ = terms_.acceptor.first_number;
  } else if (last_heard_ == PacketType::kPathChallenge) {
    token_ = packet.header.number.value() | uint64_t{packet.header.ack.value()} << 32U;
  } else if (last_heard_ == PacketType::kData && packet.header.number >= heard_through_) {
    heard_through_ = packet.header.number + 1;
    if (!packet.body.empty()) HearData(packet.body);
  }
}

void Puppet::HearData(base::Bytes body) {
  const auto lane = base::Load<wire::Lane>(body.data());
  if (lane == wire::Lane::kChunk || lane >= wire::Lane::kLoan) return;
  wire::StreamFrame frame = {.records = body.subspan(1)};
  if (lane != wire::Lane::kNotices && !wire::ParseStreamFrame(body, frame)) std::abort();
  body = frame.records;
  while (!body.empty()) {
    if (lane == wire::Lane::kNotices) {
      if (!wire::ParseNotice(body, notices_.emplace_back())) std::abort();
      notices_.back().payload = {};
    } else {
      wire::ParsedRecord record;
      if (!wire::ParseRecord(body, record)) std::abort();
      records_.push_back(record);
    }
  }
}

}  // namespace skua::test
