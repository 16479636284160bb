#include "perf/packets/control.h"

namespace skua::perf {

std::string TrialStart::Encode() const {
  Writer writer;
  writer.Number(key).Number(flows).Number(ports.first).Number(ports.count);
  return writer.Number(longest_frame_bytes).Number(echo_all ? 1 : 0).Number(lifetime_s).Take();
}

bool TrialStart::Decode(Bytes payload) {
  Reader reader(payload);
  key = reader.Number();
  flows = reader.Number();
  ports.first = static_cast<uint16_t>(reader.Number());
  ports.count = reader.Number();
  longest_frame_bytes = reader.Number();
  echo_all = reader.Number() != 0;
  lifetime_s = reader.Number();
  const size_t most_ports =
      ports.first == 0 ? 1 : std::min<size_t>(PortRange::kMostPorts, UINT16_MAX + 1 - ports.first);
  return reader.ok() && flows <= FrameFormat::kMostFlows && ports.count >= 1 &&
         ports.count <= most_ports;
}

std::string TrialStop::Encode() const {
  return Writer().Number(sent).Number(last_sent_ns).Number(wait_ns).Take();
}

bool TrialStop::Decode(Bytes payload) {
  Reader reader(payload);
  sent = reader.Number();
  last_sent_ns = static_cast<int64_t>(reader.Number());
  wait_ns = static_cast<int64_t>(reader.Number());
  return reader.ok() && last_sent_ns >= 0;
}

std::string TrialReport::Encode() const {
  Writer writer;
  reception.Encode(writer);
  return writer.Number(unreflected).Number(drops.sending).Number(drops.receiving).Take();
}

bool TrialReport::Decode(Bytes payload) {
  Reader reader(payload);
  if (!reception.Decode(reader)) return false;
  unreflected = reader.Number();
  drops.sending = reader.Number();
  drops.receiving = reader.Number();
  return reader.ok();
}

}  // namespace skua::perf
