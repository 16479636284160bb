#include "link/traffic_classes.h"

namespace skua::link {

absl::Status ReadTrafficClasses(const DeviceSpec& spec, uint32_t& own, std::array<Mark, 4>& marks) {
  struct Class {
    const char* option;
    uint32_t usual_dscp;
  };
  constexpr std::array<Class, 4> kClasses = {
      {{"dscp_low", 8}, {"dscp", 0}, {"dscp_high", 34}, {"dscp_urgent", 46}}};
  absl::Status status = spec.ReadNumber("dscp", 0, Mark::kMostDscp, own);
  for (size_t priority = 0; priority < kClasses.size(); ++priority) {
    uint32_t dscp = spec.options.contains("dscp") ? own : kClasses[priority].usual_dscp;
    status.Update(spec.ReadNumber(kClasses[priority].option, 0, Mark::kMostDscp, dscp));
    marks[priority] = dscp == own ? Mark() : Mark(static_cast<uint8_t>(dscp));
  }
  return status;
}

}  // namespace skua::link
