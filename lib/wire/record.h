// The ordered lanes of a data packet: records that start or continue an operation.
// See doc/wire.md.

#ifndef SKUA_WIRE_RECORD_H_
#define SKUA_WIRE_RECORD_H_

#include <skua/types.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/likely.h"
#include "wire/cursor.h"
#include "wire/stream.h"

namespace skua::wire {

enum class RecordKind : uint8_t { kMessage, kActive, kWrite, kRead, kAtomic, kContinuation };

// Bits of Record::fields. Each says that a field is present; they follow in this order.
inline constexpr uint8_t kHasTag = 0x01;
inline constexpr uint8_t kHasData = 0x02;
inline constexpr uint8_t kHasChannel = 0x04;
inline constexpr uint8_t kHasLength = 0x08;
inline constexpr uint8_t kHasHandle = 0x10;
inline constexpr uint8_t kHasRemote = 0x20;
inline constexpr uint8_t kHasSelector = 0x40;

// What a record says about its operation. An absent field is zero.
struct Record {
  bool Has(uint8_t field) const { return (fields & field) != 0; }

  // The selector's meaning depends on the kind.
  uint16_t handler() const { return static_cast<uint16_t>(selector); }
  size_t argument_count() const { return selector >> 16U; }
  AtomicOp atomic_op() const { return static_cast<AtomicOp>(selector); }
  AtomicType atomic_type() const { return static_cast<AtomicType>(selector >> 16U); }

  RecordKind kind = RecordKind::kMessage;
  uint8_t fields = 0;
  uint32_t channel = 0;
  uint32_t selector = 0;
  uint64_t tag = 0;
  uint64_t data = 0;
  uint64_t length = 0;  // Of the whole payload. Parse fills it in when the field is absent.
  uint64_t handle = 0;  // The sender's name for the operation, if it waits for an answer.
  RemoteAddress remote;
};

constexpr uint32_t Selector(uint32_t low, uint32_t high) { return low | high << 16U; }

struct ParsedRecord : Record {
  base::Bytes arguments;  // Of an active message.
  base::Bytes payload;    // All of it, its first part, or none if the receiver is to ask for it.
};

inline constexpr std::array<uint8_t, 128> kRecordHeaderBytes = [] {
  constexpr std::array<uint8_t, 7> kFieldBytes = {8, 8, 4, 8, 8, 16, 4};
  std::array<uint8_t, 128> sizes{};
  for (size_t fields = 0; fields < sizes.size(); ++fields) {
    sizes[fields] = 4;
    for (size_t bit = 0; bit < kFieldBytes.size(); ++bit) {
      if ((fields >> bit & 1U) != 0) sizes[fields] += kFieldBytes[bit];
    }
  }
  return sizes;
}();

// Writes the given `fields` of `record`. The caller appends `body_bytes`: arguments, then payload.
inline std::byte* EncodeRecord(std::byte* to, const Record& record, RecordKind kind, uint8_t fields,
                               size_t body_bytes) {
  Writer out(to);
  out.Put(static_cast<uint32_t>(static_cast<uint32_t>(kind) | uint32_t{fields} << 8U |
                                body_bytes << 16U));
  if ((fields & kHasTag) != 0) out.Put(record.tag);
  if (fields <= kHasTag) return out.at();
  if ((fields & kHasData) != 0) out.Put(record.data);
  if ((fields & kHasChannel) != 0) out.Put(record.channel);
  if ((fields & kHasLength) != 0) out.Put(record.length);
  if ((fields & kHasHandle) != 0) out.Put(record.handle);
  if ((fields & kHasRemote) != 0) out.Put(record.remote);
  if ((fields & kHasSelector) != 0) out.Put(record.selector);
  return out.at();
}

// The rules that tie a record's fields to its kind.
inline bool IsConsistent(const ParsedRecord& record) {
  if (record.length > kMaxMessageBytes || record.payload.size() > record.length) return false;
  const bool whole = record.payload.size() == record.length;
  const bool announced = record.Has(kHasHandle);
  if (announced && record.kind != RecordKind::kAtomic && !record.payload.empty()) return false;
  switch (record.kind) {
    case RecordKind::kMessage:
      return true;
    case RecordKind::kActive:
      return whole != announced;
    case RecordKind::kWrite:
      return record.Has(kHasRemote);
    case RecordKind::kRead:
      return record.Has(kHasRemote) && announced;
    case RecordKind::kAtomic:
      return record.Has(kHasRemote);
    case RecordKind::kContinuation:
      return record.fields == 0;
  }
  return false;
}

// Takes one record off the front of `rest` into a fresh `record`. False if it is malformed.
[[nodiscard]] inline bool ParseRecord(base::Bytes& rest, ParsedRecord& record) {
  if (rest.size() < kRecordHeaderBytes[0]) return false;
  Reader in(rest.data());
  record.kind = in.Take<RecordKind>();
  record.fields = in.Take<uint8_t>();
  const size_t body_bytes = in.Take<uint16_t>();
  if (record.fields >= kRecordHeaderBytes.size()) return false;
  const size_t total_bytes = kRecordHeaderBytes[record.fields] + body_bytes;
  if (total_bytes > rest.size()) return false;
  rest = rest.subspan(total_bytes);
  record.length = body_bytes;
  if (record.Has(kHasTag)) record.tag = in.Take<uint64_t>();
  if (record.Has(kHasData)) record.data = in.Take<uint64_t>();
  if (record.Has(kHasChannel)) record.channel = in.Take<uint32_t>();
  if (record.Has(kHasLength)) record.length = in.Take<uint64_t>();
  if (record.Has(kHasHandle)) record.handle = in.Take<uint64_t>();
  if (record.Has(kHasRemote)) record.remote = in.Take<RemoteAddress>();
  if (record.Has(kHasSelector)) record.selector = in.Take<uint32_t>();
  record.payload = {in.at(), body_bytes};
  if (record.kind == RecordKind::kActive) {
    const size_t argument_bytes = record.argument_count() * sizeof(uint64_t);
    if (record.argument_count() > kMaxArguments || argument_bytes > body_bytes) return false;
    record.arguments = record.payload.first(argument_bytes);
    record.payload = record.payload.subspan(argument_bytes);
    if (!record.Has(kHasLength)) record.length = record.payload.size();
  }
  return IsConsistent(record);
}

// What most records are: a message with all its payload.
struct WholeMessage {
  uint64_t tag = 0;
  uint64_t data = 0;
  uint32_t channel = 0;
  base::Bytes payload;  // It ends the record.
  bool tagged = false;
  bool has_data = false;
};

// The first two bytes of a record, its kind and its fields.
constexpr uint16_t FormOf(RecordKind kind, uint8_t fields) {
  return static_cast<uint16_t>(static_cast<unsigned>(kind) | unsigned{fields} << 8U);
}

// `records` starts with the four bytes that every record has, of which `form` is the first two.
// False if that is anything but a whole message, which ParseRecord can then judge.
[[nodiscard]] inline bool PeekWholeMessage(base::Bytes records, uint16_t form,
                                           WholeMessage& message) {
  if ((form & ~FormOf(RecordKind::kMessage, kHasTag | kHasData | kHasChannel)) != 0) return false;
  const auto fields = static_cast<uint8_t>(form >> 8U);
  Reader in(records.data() + sizeof form);
  const size_t body_bytes = in.Take<uint16_t>();
  if (SKUA_UNLIKELY(kRecordHeaderBytes[fields] + body_bytes > records.size())) return false;
  message.tagged = (fields & kHasTag) != 0;
  message.has_data = (fields & kHasData) != 0;
  if (message.tagged) message.tag = in.Take<uint64_t>();
  if (message.has_data) message.data = in.Take<uint64_t>();
  if ((fields & kHasChannel) != 0) message.channel = in.Take<uint32_t>();
  message.payload = {in.at(), body_bytes};
  return true;
}

inline constexpr uint16_t kWholeActiveForm = FormOf(RecordKind::kActive, kHasSelector);

// ParseRecord for that form, which a call and its answer have. It leaves `rest` as it is.
[[nodiscard]] inline bool PeekWholeActive(base::Bytes rest, ParsedRecord& record) {
  constexpr size_t kBytes = kRecordHeaderBytes[kHasSelector];
  if (rest.size() < kBytes || base::Load<uint16_t>(rest.data()) != kWholeActiveForm) return false;
  Reader in(rest.data() + sizeof kWholeActiveForm);
  const size_t body_bytes = in.Take<uint16_t>();
  record.kind = RecordKind::kActive;
  record.fields = kHasSelector;
  record.selector = in.Take<uint32_t>();
  const size_t argument_bytes = record.argument_count() * sizeof(uint64_t);
  if (SKUA_UNLIKELY(kBytes + body_bytes > rest.size() || record.argument_count() > kMaxArguments ||
                    argument_bytes > body_bytes)) {
    return false;
  }
  record.arguments = {in.at(), argument_bytes};
  record.payload = {in.at() + argument_bytes, body_bytes - argument_bytes};
  record.length = record.payload.size();
  return true;
}

// The tag of a well-formed record that has one.
inline uint64_t TagOf(const std::byte* record) {
  return base::Load<uint64_t>(record + kRecordHeaderBytes[0]);
}

}  // namespace skua::wire

#endif  // SKUA_WIRE_RECORD_H_
