#include "perf/tally.h"

namespace skua::perf {
namespace {

constexpr uint64_t Tally::*kSums[] = {&Tally::sent,
                                      &Tally::unsent,
                                      &Tally::lost,
                                      &Tally::completed,
                                      &Tally::bytes,
                                      &Tally::verified,
                                      &Tally::corrupt,
                                      &Tally::interruptions,
                                      &Tally::frames_sent,
                                      &Tally::frames_received,
                                      &Tally::frames_resent,
                                      &Tally::wire_bytes_sent,
                                      &Tally::wire_bytes_received};

}  // namespace

void Tally::Merge(const Tally& other) {
  round_trip_ns.Merge(other.round_trip_ns);
  for (const auto sum : kSums) this->*sum += other.*sum;
  measured_ns = std::max(measured_ns, other.measured_ns);
  wire_ns = std::max(wire_ns, other.wire_ns);
  timeline.Merge(other.timeline);
}

void Tally::Clear() {
  round_trip_ns.Clear();
  for (const auto sum : kSums) this->*sum = 0;
  measured_ns = wire_ns = 0;
  timeline = {};
}

std::string Tally::Encode() const {
  Writer writer;
  for (const auto sum : kSums) writer.Number(this->*sum);
  timeline.Encode(writer.Number(measured_ns).Number(wire_ns));
  for (const uint64_t word : round_trip_ns.ToWords()) writer.Number(word);
  return writer.Take();
}

bool Tally::MergeEncoded(const std::string& encoded) {
  Reader reader(encoded);
  for (const auto sum : kSums) this->*sum += reader.Number();
  measured_ns = std::max(measured_ns, reader.Number());
  wire_ns = std::max(wire_ns, reader.Number());
  Timeline theirs;
  if (!theirs.Decode(reader)) return false;
  timeline.Merge(std::move(theirs));
  std::vector<uint64_t> words;
  while (!reader.at_end()) words.push_back(reader.Number());
  return reader.ok() && round_trip_ns.MergeWords(words);
}

std::vector<std::string> Tally::Judge(const Thresholds& thresholds, double asked_per_s) const {
  return Missed(thresholds, {.round_trip_ns = round_trip_ns,
                             .untimed = CountMissing(),
                             .offered = sent + unsent,
                             .missing = CountMissing(),
                             .achieved_per_s = PerSecond(completed),
                             .asked_per_s = asked_per_s});
}

double Tally::PerSecond(uint64_t count) const {
  return measured_ns == 0 ? 0 : static_cast<double>(count) * 1e9 / static_cast<double>(measured_ns);
}

}  // namespace skua::perf
