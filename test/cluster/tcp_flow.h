// A model of one bulk TCP flow with CUBIC (RFC 9438), to compete with Skua for a switch port.
//
// Only the window is modelled. Every segment is acknowledged by number, a skipped number is a loss,
// and nothing is resent, since a resend would take the place of a new segment.

#ifndef SKUA_CLUSTER_TCP_FLOW_H_
#define SKUA_CLUSTER_TCP_FLOW_H_

#include <cstdint>
#include <limits>
#include <span>

#include "cluster/cluster.h"
#include "message/device.h"

namespace skua::test {

class TcpFlow {
 public:
  // Starts at once. The nodes outlive it, and `from` sends nothing else.
  TcpFlow(Cluster& cluster, Node& from, Node& to);

  uint64_t delivered_bytes() const { return delivered_bytes_; }

 private:
  // A port whose datagrams each start with a number.
  class End final : public message::PortOwner {
   public:
    using Handler = void (TcpFlow::*)(uint64_t number);

    End(TcpFlow& flow, Node& node, Handler handler);
    End(const End&) = delete;
    End& operator=(const End&) = delete;
    ~End();

    Address address() const { return address_; }
    bool Send(Address to, uint64_t number, size_t bytes);
    void OnFrames(std::span<const link::Incoming> frames, base::Time now) override;

   private:
    TcpFlow& flow_;
    Node& node_;
    Handler handler_;
    Address address_;
  };

  void OnSegment(uint64_t number);
  void OnAck(uint64_t number);
  void OnTick();
  void Grow();
  void Shrink();
  void Fill();

  Cluster& cluster_;
  const size_t segment_bytes_;
  End sender_;
  End receiver_;
  uint64_t delivered_bytes_ = 0;

  uint64_t next_ = 0;
  uint64_t oldest_ = 0;
  uint64_t oldest_at_tick_ = UINT64_MAX;
  uint64_t recovery_end_ = 0;

  // In segments.
  double window_ = 10;
  double threshold_ = std::numeric_limits<double>::max();
  double window_at_loss_ = 0;
  double reno_window_ = 0;
  base::Time lost_at_;
};

}  // namespace skua::test

#endif  // SKUA_CLUSTER_TCP_FLOW_H_
