#include "message/receive/peer_receiver.h"

#include "base/invariant.h"
#include "message/reserve.h"

namespace skua::message {

PeerReceiver::PeerReceiver(PeerSender& sender, GrantScheduler& grants, const ChannelTable& channels,
                           size_t& all_streams)
    : address_(sender.connection().address()),
      transfers_(sender, grants),
      flow_(wire::StreamId(), transfers_, channels),
      channels_(channels),
      all_streams_(all_streams) {}

PeerReceiver::~PeerReceiver() {
  if (further_ == nullptr) return;
  all_streams_ -= further_->size();
  further_->ForEach([](const Further& stream) { delete &stream; });
}

void PeerReceiver::Start(const Marks& marks) {
  streams_[0].Start(marks.expected[0]);
  streams_[1].Start(marks.expected[1]);
  flow_.Start(marks.flow_sent);
}

ReceiveStream* PeerReceiver::OpenStream(wire::StreamId id) {
  const size_t held = further_ != nullptr ? further_->size() : 0;
  if (!ShareAdmits(held, all_streams_, kMaxStreams, 2 * kMaxStreams)) return nullptr;
  auto stream = std::make_unique<Further>(id, transfers_, channels_);
  if (further_ == nullptr) further_ = std::make_unique<base::PointerTable<Further, &IdOf>>();
  further_->Insert(*stream);
  ++all_streams_;
  return stream.release();
}

bool PeerReceiver::EndStream(wire::StreamId id) {
  Further* stream = further_ != nullptr ? further_->Find(id.value()) : nullptr;
  if (stream == nullptr) return true;  // It never sent a record.
  if (!stream->IsIdle()) return false;
  further_->Erase(*stream);
  delete stream;
  --all_streams_;
  if (further_->empty()) further_.reset();
  return true;
}

bool PeerReceiver::IsIdle() const {
  return further_ == nullptr && streams_[0].IsIdle() && streams_[1].IsIdle() &&
         transfers_.IsIdle() && !flow_.is_throttled();
}

void PeerReceiver::CheckInvariants() const {
  const auto check = [](const StreamFlow& flow) {
    SKUA_INVARIANT(flow.is_throttled() == base::List<StreamFlow>::IsLinked(flow));
  };
  for (const ReceiveStream& each : streams_) each.CheckInvariants();
  transfers_.CheckInvariants();
  check(flow_);
  SKUA_INVARIANT(!vouching_.is_holding() || transfers_.sender().notices().size() != 0);
  if (further_ == nullptr) return;
  SKUA_INVARIANT(!further_->empty());
  further_->CheckInvariants();
  further_->ForEach([&](const Further& stream) {
    stream.CheckInvariants();
    check(stream.flow);
  });
}

}  // namespace skua::message
