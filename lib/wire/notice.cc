#include "wire/notice.h"

#include <array>

namespace skua::wire {
namespace {

constexpr size_t kCommonBytes = 4;

// By kind: what follows the common part, before any payload.
constexpr std::array<size_t, 9> kNoticeBodyBytes = {24, 8, 8, 10, 8, 16, 4, 4, 24};

size_t FixedBytes(NoticeKind kind) {
  return kCommonBytes + kNoticeBodyBytes[static_cast<size_t>(kind)];
}

// A peer may report only errors that are a peer's to report.
bool IsRemoteError(Error error) {
  return error == Error::kNone || (error >= Error::kUnknownHandler && error <= Error::kAborted);
}

}  // namespace

size_t EncodedBytes(const Notice& notice) {
  return FixedBytes(notice.kind) + notice.payload.size();
}

void EncodeNotice(std::byte* to, const Notice& notice) {
  Writer out(to);
  out.Put(notice.kind);
  out.Put(notice.flags);
  out.Put(notice.error);
  out.Put(uint8_t{0});
  switch (notice.kind) {
    case NoticeKind::kGrant:
    case NoticeKind::kUnreadable:
      out.Put(notice.source);
      out.Put(notice.sink);
      out.Put(notice.offset);
      break;
    case NoticeKind::kDone:
      out.Put(notice.source);
      break;
    case NoticeKind::kAbort:
      out.Put(notice.sink);
      break;
    case NoticeKind::kResult:
      out.Put(notice.sink);
      out.Put(static_cast<uint16_t>(notice.payload.size()));
      base::Copy(out.at(), notice.payload.data(), notice.payload.size());
      break;
    case NoticeKind::kFlow:
      out.Put(notice.serial);
      out.Put(notice.position);
      break;
    case NoticeKind::kStreamFlow:
      out.Put(notice.serial);
      out.Put(notice.position);
      out.Put(notice.stream);
      out.Put(notice.credit);
      break;
    case NoticeKind::kStreamEnd:
      out.Put(notice.stream);
      break;
    case NoticeKind::kVouch:
      out.Put(notice.before);
      break;
  }
}

bool ParseNotice(base::Bytes& rest, Notice& notice) {
  if (rest.size() < kCommonBytes) return false;
  Reader in(rest.data());
  notice.kind = in.Take<NoticeKind>();
  notice.flags = in.Take<uint8_t>();
  notice.error = in.Take<Error>();
  in.Take<uint8_t>();
  if (notice.kind > NoticeKind::kUnreadable || rest.size() < FixedBytes(notice.kind)) return false;
  rest = rest.subspan(FixedBytes(notice.kind));
  switch (notice.kind) {
    case NoticeKind::kGrant:
    case NoticeKind::kUnreadable:
      notice.source = in.Take<uint64_t>();
      notice.sink = in.Take<uint64_t>();
      notice.offset = in.Take<uint64_t>();
      break;
    case NoticeKind::kDone:
      notice.source = in.Take<uint64_t>();
      break;
    case NoticeKind::kAbort:
      notice.sink = in.Take<uint64_t>();
      if (notice.error == Error::kNone) return false;
      break;
    case NoticeKind::kResult: {
      notice.sink = in.Take<uint64_t>();
      const size_t payload_bytes = in.Take<uint16_t>();
      if (payload_bytes > rest.size()) return false;
      notice.payload = rest.first(payload_bytes);
      rest = rest.subspan(payload_bytes);
      break;
    }
    case NoticeKind::kFlow:
      notice.serial = in.Take<FlowSerial>();
      notice.position = in.Take<Position>();
      break;
    case NoticeKind::kStreamFlow:
      notice.serial = in.Take<FlowSerial>();
      notice.position = in.Take<Position>();
      notice.stream = in.Take<StreamId>();
      notice.credit = in.Take<uint32_t>();
      if (notice.stream != StreamId() && !notice.stream.is_further()) return false;
      break;
    case NoticeKind::kStreamEnd:
      notice.stream = in.Take<StreamId>();
      if (!notice.stream.is_further()) return false;
      break;
    case NoticeKind::kVouch:
      notice.before = in.Take<PacketNumber>();
      break;
  }
  return IsRemoteError(notice.error);
}

}  // namespace skua::wire
