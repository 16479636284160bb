// The long payloads that one peer has for us: those on their way, and those that it has announced.

#ifndef SKUA_MESSAGE_BULK_PEER_TRANSFERS_H_
#define SKUA_MESSAGE_BULK_PEER_TRANSFERS_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/intrusive_list.h"
#include "base/invariant.h"
#include "message/bulk/grant_scheduler.h"
#include "message/bulk/inbound.h"
#include "message/send/peer_sender.h"

namespace skua::message {

// A payload that is still at its sender.
struct Announcement : base::ListNode<Announcement> {
  PeerTransfers* holder = nullptr;  // Null if there is none.
  uint64_t source = 0;              // The holder's handle for it.
  wire::StreamId stream;
  uint32_t serial = 0;  // Of its record, in that stream.
};

class PeerTransfers {
 public:
  PeerTransfers(PeerSender& sender, GrantScheduler& grants)
      : sender_(sender), grants_(&grants), account_(sender.connection()) {}

  PeerSender& sender() const { return sender_; }
  GrantScheduler& grants() const { return *grants_; }
  void set_grants(GrantScheduler& grants) { grants_ = &grants; }  // Before any transfer.
  GrantAccount& account() { return account_; }
  Address address() const { return sender_.connection().address(); }

  // The transfers that only the peer has asked for. Our own calls bound the others.
  size_t writes() const { return writes_; }
  void CountWrite(bool begins) { writes_ += begins ? 1 : SIZE_MAX; }

  Inbound* first() const { return transfers_.front(); }
  const base::List<Inbound, PeerTag>& all() const { return transfers_; }
  void Add(Inbound& transfer) { transfers_.PushBack(transfer); }
  void Remove(Inbound& transfer) { base::List<Inbound, PeerTag>::Remove(transfer); }

  // An announcement leaves by being destroyed, or taken.
  void Announce(Announcement& announcement) {
    announcement.holder = this;
    announced_.PushBack(announcement);
  }
  Announcement* TakeNewestAnnouncement() {
    Announcement* announcement = announced_.back();
    if (announcement == nullptr) return nullptr;
    base::List<Announcement>::Remove(*announcement);
    announcement->holder = nullptr;
    return announcement;
  }

  bool IsIdle() const { return transfers_.empty() && announced_.empty(); }

  void CheckInvariants() const {
    SKUA_INVARIANT(transfers_.Count() >= writes_);
    uint64_t owed = 0;
    for (const Inbound& transfer : transfers_) {
      SKUA_INVARIANT(&transfer.peer == this && transfer.owed <= transfer.granted);
      owed += transfer.owed;
    }
    SKUA_INVARIANT(owed == account_.owed());
    account_.CheckInvariants();
    for (const Announcement& each : announced_) SKUA_INVARIANT(each.holder == this);
  }

 private:
  PeerSender& sender_;
  GrantScheduler* grants_;
  base::List<Inbound, PeerTag> transfers_;
  base::List<Announcement> announced_;
  size_t writes_ = 0;
  GrantAccount account_;
};

// The place that a stream has reached.
class StreamCursor {
 public:
  explicit StreamCursor(wire::StreamId id) : id_(id) {}

  wire::StreamId id() const { return id_; }
  wire::Position expected() const { return expected_; }
  Assembly& assembly() { return assembly_; }
  const Assembly& assembly() const { return assembly_; }
  void OnRecordTaken() { ++expected_; }

  // Counts the records that it has taken. Unlike a position, it does not jump at a rewind.
  uint32_t serial() const { return expected_.value() - rewinds_ * wire::kRewindDistance; }

  // For a stream that is over: if this record is its last, it ends before that instead.
  bool CutOff(uint32_t record_serial) {
    if (record_serial + 1 != serial()) return false;
    expected_ = expected_ - 1;
    return true;
  }

  // True once after each rewind.
  bool TakeTurn() { return std::exchange(has_turn_, false); }

 protected:
  void MoveTo(wire::Position position) { expected_ = position; }
  void Rewind() {
    expected_ = expected_ + wire::kRewindDistance;
    ++rewinds_;
    has_turn_ = true;
  }

 private:
  wire::Position expected_;
  const wire::StreamId id_;
  Assembly assembly_;
  uint32_t rewinds_ = 0;
  bool has_turn_ = false;
};

// Where a record came from.
struct Origin {
  Priority priority() const { return stream.id().priority(); }
  packet::KeyNumber key_number() const { return peer.sender().connection().key_number(); }

  void Announce(Announcement& announcement, uint64_t source) const {
    announcement.source = source;
    announcement.stream = stream.id();
    announcement.serial = stream.serial();
    peer.Announce(announcement);
  }

  PeerTransfers& peer;
  StreamCursor& stream;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_BULK_PEER_TRANSFERS_H_
