#include "cluster/puppet_rings.h"

#include <algorithm>
#include <array>

namespace skua::test {

bool PuppetRings::Call(uint32_t door, const wire::Handshake& terms) {
  return host_->Call(door, wire::kRingPairBytes, line_) == link::Attempt::kDone &&
         line_->Say({.ticket = terms.cookie, .first_stamp = kFirstStamp}) == link::Attempt::kDone;
}

bool PuppetRings::Conclude() {
  link::Introduction answer;
  if (line_->Hear(answer) != link::Attempt::kDone) return false;
  writer_.emplace(memory().data(), 0, kFirstStamp);
  reader_.emplace(memory().data(), 1, answer.first_stamp);
  return true;
}

void PuppetRings::Write(base::Bytes body, wire::PacketNumber ack, uint8_t flags) {
  writer_->Write({body.first(std::min(body.size(), writer_->max_body_bytes())), ack, flags}, {});
}

void PuppetRings::SetCursor(const wire::RingCursor& cursor) {
  (*reinterpret_cast<wire::RingControls*>(memory().data()))[1].cursor =
      base::Load<uint64_t>(base::BytesOf(cursor).data());
}

void PuppetRings::Read(absl::FunctionRef<void(base::Bytes)> hear) {
  std::array<std::byte, wire::kWideArea.frame_bytes> body;
  for (packet::RingFrame frame; reader_->HasFrame() && reader_->Read(body.data(), frame);) {
    reader_->Pass(frame.body.size(), frame.flags);
    hear(frame.body);
  }
}

}  // namespace skua::test
