// Records a worker's frames in its capture ring. A CaptureLink stands between a device and its link
// only while a capture runs, so it costs nothing otherwise. A full ring loses records, never
// frames. If the capture has asked for clear text, the CaptureLink is also its device's tap.

#ifndef SKUA_INSPECT_CAPTURE_LINK_H_
#define SKUA_INSPECT_CAPTURE_LINK_H_

#include <cstdint>

#include "base/hash_table.h"
#include "inspect/status_file.h"
#include "link/link.h"
#include "packet/protection/clear_text_tap.h"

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

class CaptureLink final : public link::Link, public packet::ClearTextTap {
 public:
  CaptureLink(link::Link& inner, Recorder& recorder, base::HostCache& hosts)
      : inner_(inner), recorder_(recorder), hosts_(hosts) {}

  absl::StatusOr<Address> Bind(Address wanted) override;
  size_t Receive(base::Time now, std::span<link::Incoming> frames) override;
  void Send(base::Time now, std::span<const link::Outgoing> frames) override;

  void OnSealing(const link::Outgoing& frame, base::Time now) override;
  void OnOpened(const link::Incoming& frame, base::Time now) override;

  const link::Properties& properties() const override { return inner_.properties(); }
  void Unbind(uint16_t port) override { inner_.Unbind(port); }
  size_t Allocate(std::span<link::Buffer> buffers) override { return inner_.Allocate(buffers); }
  void Free(std::span<const link::Buffer> buffers) override { inner_.Free(buffers); }
  absl::Status RegisterMemory(base::Bytes memory) override { return inner_.RegisterMemory(memory); }
  void DeregisterMemory(base::Bytes memory) override { inner_.DeregisterMemory(memory); }
  std::shared_ptr<void> PinMemory(base::Bytes memory) override { return inner_.PinMemory(memory); }
  bool HasCarrier() override { return inner_.HasCarrier(); }
  size_t TakeTroubles(std::span<link::Trouble> troubles) override {
    return inner_.TakeTroubles(troubles);
  }
  Address SourceFor(uint16_t port, Address destination) override {
    return inner_.SourceFor(port, destination);
  }
  uint16_t SourcePortFor(const link::Outgoing& frame) override {
    return inner_.SourcePortFor(frame);
  }
  link::Sleep PrepareSleep(base::Time now) override { return inner_.PrepareSleep(now); }

 private:
  void Record(const link::Incoming& frame, bool clear_text, base::Time now);
  void Record(const link::Outgoing& frame, bool clear_text, base::Time now);
  FullAddress InFull(Address address);

  // Our end of a frame. `host` is what the frame says of it, which may be nothing.
  FullAddress Local(base::Time now, Address host, uint16_t port, Address remote);

  link::Link& inner_;
  Recorder& recorder_;
  base::HostCache& hosts_;

  // The link's recent answers to SourceFor, by the remote host with our port.
  base::HashMap<Address, Address> sources_;
  base::Time sources_expire_;
};

}  // namespace skua::inspect

#endif  // SKUA_INSPECT_CAPTURE_LINK_H_
