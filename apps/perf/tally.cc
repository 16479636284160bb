#include "perf/tally.h"

namespace skua::perf {
namespace {

constexpr uint64_t Tally::*kSums[] = {&Tally::sent,      &Tally::unsent,       &Tally::lost,
                                      &Tally::completed, &Tally::bytes,        &Tally::verified,
                                      &Tally::corrupt,   &Tally::interruptions};

}  // namespace

void Tally::Merge(const Tally& other) {
  round_trip_ns.Merge(other.round_trip_ns);
  for (const auto sum : kSums) this->*sum += other.*sum;
  measured_ns = std::max(measured_ns, other.measured_ns);
}

void Tally::Clear() {
  round_trip_ns.Clear();
  for (const auto sum : kSums) this->*sum = 0;
  measured_ns = 0;
}

std::string Tally::Encode() const {
  Writer writer;
  for (const auto sum : kSums) writer.Number(this->*sum);
  writer.Number(measured_ns);
  for (const uint64_t word : round_trip_ns.ToWords()) writer.Number(word);
  return writer.Take();
}

bool Tally::MergeEncoded(const std::string& encoded) {
  Reader reader(encoded);
  for (const auto sum : kSums) this->*sum += reader.Number();
  measured_ns = std::max(measured_ns, reader.Number());
  std::vector<uint64_t> words;
  while (!reader.at_end()) words.push_back(reader.Number());
  return reader.ok() && round_trip_ns.MergeWords(words);
}

double Tally::PerSecond(uint64_t count) const {
  return measured_ns == 0 ? 0 : static_cast<double>(count) * 1e9 / static_cast<double>(measured_ns);
}

}  // namespace skua::perf
