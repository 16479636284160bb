#include "compat/pairing.h"

#include <dlfcn.h>

#include <cstdlib>
#include <stdexcept>

namespace skua::test {
namespace {

void* Find(Version version, const char* file, const char* name) {
  const char* const variable = version == Version::kToday ? "SKUA_BUILD" : "SKUA_RELEASE_BUILD";
  const char* const build = getenv(variable);
  if (build == nullptr) throw std::runtime_error(std::string(variable) + " is not set");
  void* const library = dlopen((std::string(build) + file).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) throw std::runtime_error(dlerror());
  return function;
}

}  // namespace

std::string Pairing::Device() const {
  static unsigned seed = 0;
  const std::string device = "udp:lo,mtu=" + std::to_string(mtu);
  if (!lossy) return device;
  return device + ",loss=10%,reorder=10%,duplicate=5%,seed=" + std::to_string(++seed);
}

void PrintTo(const Pairing& pairing, std::ostream* out) {
  *out << (pairing.client == Version::kToday ? "TodayToRelease" : "ReleaseToToday")
       << (pairing.lossy ? "Lossy" : "Clean") << pairing.mtu;
}

std::vector<Pairing> Pairings() {
  std::vector<Pairing> pairings;
  for (const bool lossy : {false, true}) {
    for (const int mtu : {1500, 9000}) {
      pairings.push_back({Version::kToday, Version::kRelease, lossy, mtu});
      pairings.push_back({Version::kRelease, Version::kToday, lossy, mtu});
    }
  }
  return pairings;
}

void* LibraryFunction(Version version, const char* name) {
  const bool today = version == Version::kToday;
  return Find(version, today ? "/lib/api/libskua.so" : "/lib/runtime/libskua.so", name);
}

void* ProviderFunction(Version version, const char* name) {
  return Find(version, "/lib/fabric/libskua-fi.so", name);
}

void ExpectSoundTraffic(const Pairing& pairing, const Counts& client, const Counts& server) {
  for (const char* const name : {"drop_malformed", "drop_checksum", "drop_version", "drop_bad_ack",
                                 "drop_beyond_window", "drop_bad_record"}) {
    EXPECT_EQ(client(name), 0U) << name;
    EXPECT_EQ(server(name), 0U) << name;
  }
  // Among this many, the odds that the link strikes none are below one in a billion.
  constexpr uint64_t kEnoughPackets = 420;
  for (const Counts& side : {client, server}) {
    if (!pairing.lossy || side("packets_sent") < kEnoughPackets) continue;
    for (const char* const name :
         {"fault_dropped", "fault_reordered", "fault_duplicated", "packets_resent"}) {
      EXPECT_GT(side(name), 0U) << name;
    }
  }
}

}  // namespace skua::test
