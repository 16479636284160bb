// One way to a peer, and what is known of it: the link, the addresses at both ends, the round trip,
// the congestion window and the frame size. A connection has one for each rail. It holds both its
// hosts in the HostTable.

#ifndef SKUA_PACKET_PATH_PATH_H_
#define SKUA_PACKET_PATH_PATH_H_

#include <skua/address.h>

#include <cstdint>

#include "packet/path/congestion.h"
#include "packet/path/egress.h"
#include "packet/path/frame_size.h"
#include "packet/path/round_trip.h"

namespace skua::packet {

class Path {
 public:
  // The caller already holds the remote host, so that holding it again cannot fail.
  Path(Egress& egress, Address remote) : egress_(egress), remote_(remote) { hosts().Hold(remote); }
  Path(const Path&) = delete;
  Path& operator=(const Path&) = delete;
  ~Path();

  Egress& egress() const { return egress_; }
  Address remote() const { return remote_; }
  Address source_host() const { return source_host_; }
  void SetSourceHost(Address host);
  // Our end, to show. Its host is a wildcard if the port's own is of the other family.
  Address Local() const;

  // The peer is there now, and takes pieces. False if its host cannot be held.
  bool Move(Address remote, base::Time now);

  const RoundTrip& round_trip() const { return round_trip_; }
  RoundTrip& round_trip() { return round_trip_; }
  Congestion& congestion() { return congestion_; }
  const Congestion& congestion() const { return congestion_; }
  FrameSize& frame_size() { return frame_size_; }
  const FrameSize& frame_size() const { return frame_size_; }

  // For the calls of congestion().
  Congestion::Conditions ConditionsAt(base::Time now) const {
    return {round_trip_, egress_.link(), egress_.counters(), frame_size_.bytes(), now};
  }

  // `session` is null for a connection with no key.
  void Push(Session* session, wire::HeaderWords header, const Body& body, base::Time now) {
    if (SKUA_UNLIKELY(frame_size_.overhead_bytes() + body.bytes + body.tail.size() >
                      frame_size_.most_whole())) {
      return PushInPieces(session, header, egress_.BodyBuffer(), body, frame_size_.most_whole(),
                          now);
    }
    PushWhole(session, header, body, now);
  }

  // The same for a body that lies elsewhere, and may have been built for another path.
  void PushCopy(Session* session, wire::HeaderWords header, const std::byte* from, const Body& body,
                base::Time now);
  bool CarriesWhole(size_t body_bytes) const {
    return frame_size_.overhead_bytes() + body_bytes <= frame_size_.path_bytes();
  }
  // The two ways that Push chooses from. The second takes a copy of the body, so that the caller's
  // can stay in registers.
  void PushWhole(Session* session, wire::HeaderWords header, const Body& body, base::Time now) {
    const Destination to = {remote_, source_host_, &route_};
    SKUA_LIKELY(session == nullptr) ? egress_.Push(to, header, body, now)
                                    : egress_.PushSealed(to, *session, header, body, now);
  }
  void PushInPieces(Session* session, wire::HeaderWords header, const std::byte* from, Body body,
                    size_t frame_bytes, base::Time now);

  void AddRoundTripSample(base::Duration sample, base::Time now) {
    round_trip_.Add(sample, egress_.link().delay_allowance, now);
  }

  // Whether an ack with this sample, or zero for none, would leave the window as it is.
  bool IsUneventful(base::Duration sample) const {
    return congestion_.is_settled() && sample <= egress_.link().delay_allowance;
  }

  void CheckInvariants() const {
    round_trip_.CheckInvariants();
    congestion_.CheckInvariants();
    frame_size_.CheckInvariants();
  }

 private:
  base::HostCache& hosts() const { return egress_.context().hosts; }

  Egress& egress_;
  Address remote_;
  Address source_host_;
  link::RouteHint route_;
  RoundTrip round_trip_;
  Congestion congestion_;
  FrameSize frame_size_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PATH_PATH_H_
