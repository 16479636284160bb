// One peer of a port: a reliable, unordered stream of numbered packets in each direction, and the
// watch on whether the peer still lives.
//
// The layer above derives its own peer from this, writes the bodies, and says for each fresh packet
// whether it was taken. Only a packet that was taken is acknowledged.
//
// One timer serves every purpose. It is moved only to an earlier time; when it fires, the
// connection works out what is really due.

#ifndef SKUA_PACKET_CONNECTION_H_
#define SKUA_PACKET_CONNECTION_H_

#include <skua/address.h>
#include <skua/types.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/timer_wheel.h"
#include "packet/context.h"
#include "packet/receive_window.h"
#include "packet/transmitter.h"
#include "wire/packet.h"

namespace skua::packet {

class Port;

// A body that has been written into Port::BodyBuffer().
struct Body {
  size_t bytes = 0;
  base::Bytes tail;  // Continues it; see link::Outgoing.
  uint32_t* holds = nullptr;
  bool ack_request = false;
  bool ends_burst = false;  // So the burst leaves now, and the books are kept while it flies.
};

// The reasons to drop a packet that are counted for its peer, as well as for the worker.
inline constexpr std::array kPeerDrops = {base::Count::kDropChecksum, base::Count::kDropDuplicate,
                                          base::Count::kDropBeyondWindow, base::Count::kDropBadAck,
                                          base::Count::kDropReorderFull};
using PeerDrops = std::array<uint32_t, kPeerDrops.size()>;

class Connection : public base::Timer, public base::ListNode<AckTag> {
 public:
  enum class State : uint8_t {
    kNew,         // Nothing has been sent.
    kGreeting,    // A hello awaits its challenge.
    kConfirming,  // Data flows, but the peer may not know the connection yet.
    kOpen,
    kParting,  // Idle, and has asked the peer to forget it.
    kClosing,  // Has told the peer that the port is going away.
  };

  // What an initiator keeps until the connection is open.
  struct Greeting {
    wire::Handshake terms;
    base::Time started;
    base::Time last_hello;
    uint32_t attempt = 0;
  };

  Connection(Port& port, Address address) : port_(port), address_(address) {}

  Address address() const { return address_; }
  uint32_t id() const { return id_; }
  uint32_t remote_id() const { return remote_id_; }
  State state() const { return state_; }
  const Transmitter& transmitter() const { return transmitter_; }
  size_t max_body_bytes() const { return transmitter_.frame_size().bytes() - wire::kHeaderBytes; }
  uint32_t outstanding() const { return transmitter_.window().outstanding(); }

  // Sending. Whoever is refused hears Observer::OnWritable or sees an ack when that may change.
  bool CanNumber() const {
    return (state_ == State::kOpen || state_ == State::kConfirming) &&
           !transmitter_.window().full();
  }
  bool CongestionAdmits(base::Time now);
  void Send(const Body& body, const Content& content, base::Time now);
  bool has_resend() const { return transmitter_.has_resend(); }
  std::optional<wire::PacketNumber> NextResend(base::Time now);
  void Resend(wire::PacketNumber number, const Body& body, base::Time now);
  const Content* PopAcknowledged() { return transmitter_.window().PopAcknowledged(); }

  // Traffic is filling frames, so larger ones would help.
  void WantLargerFrames(base::Time now) {
    if (transmitter_.frame_size().IsProbeDue(now)) ProbeFrameSize(now);
  }

  // Flags that every packet carries from now on, for the layer above.
  void SetStandingFlag(uint8_t flag, bool set) {
    standing_flags_ = set ? standing_flags_ | flag : standing_flags_ & ~flag;
  }

  // Receiving. OnPacket takes the ack, and returns false if the packet must be dropped.
  bool OnPacket(const wire::Packet& packet, base::Time now);
  bool IsFresh(const wire::Header& header, base::Time now);
  void Accept(const wire::Header& header, bool congestion_mark, base::Time now);
  void AnswerProbe(uint32_t bytes, base::Time now);
  void OnProbeAck(uint32_t bytes) {
    answered_ = true;
    transmitter_.frame_size().OnProbeAcknowledged(bytes);
  }

  // `reason` is one of kPeerDrops.
  void CountDrop(base::Count reason);
  PeerDrops drops() const { return drops_ != nullptr ? *drops_ : PeerDrops(); }

  base::Time ack_due() const { return ack_due_; }
  void AckUrgently();
  void SendAck(base::Time now);

  // The life cycle, driven by the port and its handshaker.
  Greeting* greeting() { return greeting_.get(); }
  base::Time proof_time() const { return proof_time_; }
  void set_id(uint32_t id) { id_ = id; }
  void StartGreeting(base::Time now);
  void Establish(State state, const wire::Offer& ours, const wire::Offer& theirs,
                 base::Time proof_time, base::Time now);
  void AddRoundTripSample(base::Duration sample, base::Time now);
  bool AgreesToPart(const wire::Header& header, base::Time now);
  void StartFarewell(State state, base::Time now);
  void OnTimer(base::Time now);

  // The layer above may have become busy without sending anything.
  void Watch(base::Time now) { Arm(now + KeepaliveInterval()); }

 protected:
  ~Connection() = default;

 private:
  Transmitter::Setting SettingAt(base::Time now) const;
  wire::Header HeaderFor(wire::PacketType type) const;
  void Emit(wire::PacketNumber number, uint8_t flags, const Body& body, base::Time now);
  void SendKeepalive(base::Time now);
  void SendFarewell(base::Time now);
  void ProbeFrameSize(base::Time now);
  void Arm(base::Time due);
  base::Duration KeepaliveInterval() const;
  void WhileWaiting(base::Time now);
  void WhileIdle(base::Time now);
  void Probe(base::Time now);
  void NoteAnswers(base::Duration waited, base::Duration timeout);
  Error CauseOfSilence() const;

  Port& port_;
  Address address_;
  uint32_t id_ = 0;
  uint32_t remote_id_ = 0;
  State state_ = State::kNew;
  uint8_t standing_flags_ = 0;
  bool ack_is_urgent_ = false;
  bool resting_ = false;
  uint16_t unacknowledged_packets_ = 0;
  bool answered_ = false;     // The peer has shown that it hears us, since the timer last fired.
  uint8_t late_answers_ = 0;  // A bit for each of the deadline's last eight sixteenths with that.
  base::Time ack_due_;
  base::Time armed_for_;
  base::Time last_heard_;

  base::Time waiting_since_;  // The deadline runs from here while the peer owes an answer.
  base::Time proof_time_;     // This run of the peer was alive after then.
  Transmitter transmitter_;
  ReceiveWindow received_;
  std::unique_ptr<Greeting> greeting_;
  std::unique_ptr<PeerDrops> drops_;  // From the first drop on.
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_CONNECTION_H_
