// Records a worker's frames in its capture ring. A CaptureLink stands between a device and its link
// only while a capture runs, so it costs nothing otherwise. A full ring loses records, never
// frames.

#ifndef SKUA_INSPECT_CAPTURE_LINK_H_
#define SKUA_INSPECT_CAPTURE_LINK_H_

#include <cstdint>

#include "base/hash_table.h"
#include "inspect/status_file.h"
#include "link/link.h"

namespace skua::inspect {

class Recorder {
 public:
  Recorder(StatusPage& page, int descriptor);

  bool valid() const { return ring_.valid(); }

  // Begins a burst: reads the clock, and now and then checks that the inspector still lives.
  void Stamp();
  void Record(FrameRecord record, base::Bytes head, base::Bytes tail);

 private:
  StatusPage& page_;
  const int descriptor_;
  const size_t snap_bytes_;
  CaptureRing ring_;
  uint64_t filled_ = 0;
  int64_t time_ns_ = 0;
  time_t checked_second_ = 0;
};

class CaptureLink final : public link::Link {
 public:
  CaptureLink(link::Link& inner, Recorder& recorder) : inner_(inner), recorder_(recorder) {}

  // For a port that may be bound to another host than the link's own.
  void NoteBound(Address address) { hosts_[address.port()] = address.ipv4(); }

  absl::StatusOr<Address> Bind(Address wanted) override;
  size_t Receive(base::Time now, std::span<link::Incoming> frames) override;
  void Send(base::Time now, std::span<const link::Outgoing> frames) override;

  const link::Properties& properties() const override { return inner_.properties(); }
  void Unbind(uint16_t port) override { inner_.Unbind(port); }
  size_t Allocate(std::span<link::Buffer> buffers) override { return inner_.Allocate(buffers); }
  void Free(std::span<const link::Buffer> buffers) override { inner_.Free(buffers); }
  absl::Status RegisterMemory(base::Bytes memory) override { return inner_.RegisterMemory(memory); }
  void DeregisterMemory(base::Bytes memory) override { inner_.DeregisterMemory(memory); }
  std::shared_ptr<void> PinMemory(base::Bytes memory) override { return inner_.PinMemory(memory); }
  bool HasCarrier() override { return inner_.HasCarrier(); }
  link::Sleep PrepareSleep(base::Time now) override { return inner_.PrepareSleep(now); }

 private:
  Address Local(uint16_t port) const;

  link::Link& inner_;
  Recorder& recorder_;
  base::HashMap<uint16_t, uint32_t> hosts_;
};

}  // namespace skua::inspect

#endif  // SKUA_INSPECT_CAPTURE_LINK_H_
