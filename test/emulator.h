// What a test must know when it runs under qemu-user, as those of scripts/build-arm64 do.

#ifndef SKUA_TEST_EMULATOR_H_
#define SKUA_TEST_EMULATOR_H_

#include <cstdlib>

namespace skua::test {

inline bool IsEmulated() { return secure_getenv("SKUA_EMULATOR") != nullptr; }

inline constexpr char kEmulatorCannotExec[] = "under qemu-user a test cannot run itself again";
inline constexpr char kEmulatorHidesOverruns[] = "qemu-user does not pass on a socket's overruns";
inline constexpr char kEmulatorCannotSteer[] = "qemu-user cannot steer datagrams among sockets";

}  // namespace skua::test

#endif  // SKUA_TEST_EMULATOR_H_
