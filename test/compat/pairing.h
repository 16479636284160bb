// Which version of Skua plays which part in a test, and on what kind of link.
//
// Both versions are loaded into one process, from the builds that SKUA_BUILD and SKUA_RELEASE_BUILD
// name. They meet only on the wire, by UDP on loopback.

#ifndef SKUA_TEST_COMPAT_PAIRING_H_
#define SKUA_TEST_COMPAT_PAIRING_H_

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <ostream>
#include <string>
#include <vector>

namespace skua::test {

enum class Version : uint8_t { kRelease, kToday };

// Messages above this size are pulled. The tests set it, so that they need no version's default.
inline constexpr size_t kEagerBytes = 32'768;

// On both sides of each size at which an operation changes its form on the wire.
inline constexpr size_t kSizes[] = {0,    1,    8,    64,     232,    1024,   1025,   1500,
                                    4096, 4097, 8193, 32'768, 32'769, 65'536, 65'537, 700'001};

struct Pairing {
  // A device string, with another seed each time.
  std::string Device() const;

  Version client;
  Version server;
  bool lossy;  // Frames are lost, reordered and duplicated.
  int mtu;
};

void PrintTo(const Pairing& pairing, std::ostream* out);

// Each version as the client of the other, on each kind of link.
std::vector<Pairing> Pairings();

// A function of one version's libskua.so or libskua-fi.so. Throws if there is none.
void* LibraryFunction(Version version, const char* name);
void* ProviderFunction(Version version, const char* name);

// Reads a counter of one side.
using Counts = std::function<uint64_t(const char* name)>;

// Neither side has dropped a packet as ill-formed, and a lossy link has made them resend.
void ExpectSoundTraffic(const Pairing& pairing, const Counts& client, const Counts& server);

}  // namespace skua::test

#endif  // SKUA_TEST_COMPAT_PAIRING_H_
