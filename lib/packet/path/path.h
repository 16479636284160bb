// One way to a peer, and what is known of it: the link and source port, the remote address, the
// round trip, the congestion window and the frame size. A connection has one.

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
  Path(Egress& egress, Address remote) : egress_(egress), remote_(remote) {}

  Egress& egress() const { return egress_; }
  Address remote() const { return remote_; }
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

  void Push(const Protection& protection, wire::HeaderWords header, const Body& body,
            base::Time now) {
    egress_.Push({remote_, &route_}, protection, header, body, now);
  }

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
  Egress& egress_;
  Address remote_;
  link::RouteHint route_;
  RoundTrip round_trip_;
  Congestion congestion_;
  FrameSize frame_size_;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PATH_PATH_H_
