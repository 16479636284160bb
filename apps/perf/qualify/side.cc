#include "perf/qualify/side.h"

#include "info/text.h"
#include "perf/frame_sizes.h"

namespace skua::perf::qualify {

std::string Side::Encode() const {
  Writer writer;
  writer.Text(device).Number(mtu).Number(running_ns).Number(waiting_ns).Number(facts.size());
  for (const auto& [name, value] : facts) writer.Text(name).Text(value);
  writer.Number(log.size());
  for (const std::string& line : log) writer.Text(line);
  writer.Number(advice.size());
  for (const Advice& each : advice) writer.Text(each.problem).Text(each.cure);
  writer.Number(counters.size());
  for (const auto& [name, value] : counters) writer.Text(name).Number(value);
  return writer.Take();
}

bool Side::Decode(Bytes payload) {
  Reader reader(payload);
  const auto text = [&] { return info::Printable(reader.Text()); };
  const auto repeat = [&](const auto& read) {
    for (uint64_t left = reader.Number(); left > 0 && reader.ok(); --left) read();
  };
  device = text();
  mtu = reader.Number();
  running_ns = reader.Number();
  waiting_ns = reader.Number();
  repeat([&] { facts.push_back({text(), text()}); });
  repeat([&] { log.push_back(text()); });
  repeat([&] { advice.push_back({text(), text()}); });
  repeat([&] {
    const std::string name = text();
    counters[name] = reader.Number();
  });
  return reader.ok() && mtu > IpAndUdpBytes(true) + sizeof(uint64_t) && mtu <= UINT16_MAX;
}

}  // namespace skua::perf::qualify
