#include "perf/protocol.h"

namespace skua::perf {

Writer& Writer::Number(uint64_t number) {
  for (unsigned shift = 0; shift < 64; shift += 8) bytes_ += static_cast<char>(number >> shift);
  return *this;
}

Writer& Writer::Text(std::string_view text) {
  Number(text.size());
  bytes_ += text;
  return *this;
}

uint64_t Reader::Number() {
  uint64_t number = 0;
  unsigned shift = 0;
  for (const char byte : Next(sizeof(number))) {
    number |= uint64_t{static_cast<uint8_t>(byte)} << shift;
    shift += 8;
  }
  return number;
}

std::string_view Reader::Next(size_t count) {
  ok_ = ok_ && count <= bytes_.size();
  const std::string_view next = ok_ ? bytes_.substr(0, count) : std::string_view();
  bytes_.remove_prefix(ok_ ? count : bytes_.size());
  return next;
}

std::string Hello::Encode() const {
  Writer writer;
  writer.Number(kProtocolVersion).Number(static_cast<uint64_t>(traffic));
  writer.Number(echo ? 1 : 0).Number(verify ? 1 : 0);
  writer.Number(largest_bytes).Number(region_bytes).Number(lifetime_s);
  return writer.Text(name).Text(datagram_name).Take();
}

bool Hello::Decode(Bytes payload) {
  Reader reader(payload);
  if (reader.Number() != kProtocolVersion) return false;
  const uint64_t traffic_number = reader.Number();
  traffic = static_cast<Traffic>(traffic_number);
  echo = reader.Number() != 0;
  verify = reader.Number() != 0;
  largest_bytes = reader.Number();
  region_bytes = reader.Number();
  lifetime_s = reader.Number();
  name = reader.Text();
  datagram_name = reader.Text();
  const bool known = traffic_number < kTrafficNames.size() ||
                     traffic_number == static_cast<uint64_t>(Traffic::kPackets);
  return reader.ok() && known && largest_bytes <= kLargestBytes;
}

std::string Welcome::Encode() const {
  Writer writer;
  return writer.Number(session)
      .Number(region_key)
      .Number(region_address)
      .Text(datagram_name)
      .Text(seen_as)
      .Take();
}

bool Welcome::Decode(Bytes payload) {
  Reader reader(payload);
  session = reader.Number() % Header::kChannels;
  region_key = reader.Number();
  region_address = reader.Number();
  datagram_name = reader.Text();
  if (!reader.at_end()) seen_as = reader.Text();
  return reader.ok();
}

std::string Gather::Encode() const {
  return Writer().Text(meeting).Number(member).Number(members).Text(part).Take();
}

bool Gather::Decode(Bytes payload) {
  Reader reader(payload);
  meeting = reader.Text();
  member = reader.Number();
  members = reader.Number();
  part = reader.Text();
  return reader.ok() && member < members;
}

}  // namespace skua::perf
