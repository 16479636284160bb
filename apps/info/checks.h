// What a machine offers to Skua, and what stands in the way.

#ifndef SKUA_APPS_INFO_CHECKS_H_
#define SKUA_APPS_INFO_CHECKS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "info/machine.h"

namespace skua::info {

struct Offer {
  std::string device;  // As a device string.
  std::string summary;
};

std::vector<Offer> ListDevices(const Machine& machine);

enum class Verdict : uint8_t {
  kOk,
  kNote,     // Matters only for a kind of device that the machine is not set up for, or for speed.
  kProblem,  // Something that is there cannot be used.
};

struct Finding {
  std::string subject;
  Verdict verdict = Verdict::kOk;
  std::string text;
  std::string cure;  // A shell command. Empty only if all is well.
};

std::vector<Finding> CheckMachine(const Machine& machine);

// Opens the device `udp`, which binds no port, and says which address it publishes and why.
Finding CheckOwnAddress();

// These load the driver modules and libfabric into this process.
std::vector<Finding> CheckDrivers();
Finding CheckProvider();

}  // namespace skua::info

#endif  // SKUA_APPS_INFO_CHECKS_H_
