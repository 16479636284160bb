// Takes operations back before they have ended: one that is canceled, or all of some targets that
// are released.
//
// A release still delivers what was injected, and so also what comes before that, or the stream
// would skip. A payload among those is copied, or if it is long is announced and then aborted. But
// no fence is passed once something before it has been given up, except by injected messages.

#ifndef SKUA_MESSAGE_SEND_WITHDRAWAL_H_
#define SKUA_MESSAGE_SEND_WITHDRAWAL_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "message/completion/completion_target.h"
#include "message/send/outbound_table.h"
#include "message/send/peer_sender.h"

namespace skua::message {

class Withdrawal {
 public:
  Withdrawal(SendResources& resources, OutboundTable& outbound,
             std::span<const CompletionTarget> targets)
      : resources_(resources), outbound_(outbound), targets_(targets) {}

  // As in Endpoint and Engine.
  bool Cancel(void* context);
  void Release();
  void Release(PeerSender& peer);  // Only those to this peer that no device holds.

 private:
  // What becomes of a stream's unsent tickets.
  struct Plan {
    const Ticket* last_kept = nullptr;  // The last injected one that is still delivered.
    const Ticket* cut = nullptr;        // From here on, only injected messages take effect.
  };

  bool Concerns(const CompletionTarget* target) const;
  bool Concerns(const Outbound& operation) const {
    return Concerns(operation.target) && !operation.injected;
  }
  bool IsOver() const;

  void Release(PeerSender& peer, SendStream& stream, uint16_t broken);
  Plan MakePlan(SendStream& stream, uint16_t broken);
  void Withdraw(Outbound& operation);

  SendResources& resources_;
  OutboundTable& outbound_;
  const std::span<const CompletionTarget> targets_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SEND_WITHDRAWAL_H_
