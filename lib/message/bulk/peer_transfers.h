// The long payloads that one peer has for us: those on their way, and those that it has announced.

#ifndef SKUA_MESSAGE_BULK_PEER_TRANSFERS_H_
#define SKUA_MESSAGE_BULK_PEER_TRANSFERS_H_

#include <cstddef>
#include <cstdint>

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
      : sender_(sender), grants_(grants), account_(sender.connection()) {}

  PeerSender& sender() const { return sender_; }
  GrantScheduler& grants() const { return grants_; }
  GrantAccount& account() { return account_; }
  Address address() const { return sender_.connection().address(); }

  size_t size() const { return size_; }
  Inbound* first() const { return transfers_.front(); }
  void Add(Inbound& transfer) {
    transfers_.PushBack(transfer);
    ++size_;
  }
  void Remove(Inbound& transfer) {
    base::List<Inbound, PeerTag>::Remove(transfer);
    --size_;
  }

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
    SKUA_INVARIANT(transfers_.Count() == size_);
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
  GrantScheduler& grants_;
  base::List<Inbound, PeerTag> transfers_;
  base::List<Announcement> announced_;
  size_t size_ = 0;
  GrantAccount account_;
};

// Where a record came from.
struct Origin {
  void Announce(Announcement& announcement, uint64_t source) const {
    announcement.source = source;
    announcement.stream = stream;
    announcement.serial = serial;
    peer.Announce(announcement);
  }

  PeerTransfers& peer;
  Assembly& assembly;  // Of its stream.
  wire::StreamId stream;
  uint32_t serial;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_BULK_PEER_TRANSFERS_H_
