// Encodes the blocks of a pcapng file. Frames get made-up IP and UDP headers, which carry their
// true addresses, so that every kind of link looks alike.

#ifndef SKUA_INSPECT_PCAPNG_H_
#define SKUA_INSPECT_PCAPNG_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "inspect/status_file.h"

namespace skua::inspect::pcapng {

// Each appends one block. Interfaces are numbered in the order of their blocks, from zero.
void AppendSection(std::string& out);
void AppendInterface(std::string& out, std::string_view name);
void AppendFrame(std::string& out, uint32_t interface, const FrameRecord& record,
                 base::Bytes captured);

}  // namespace skua::inspect::pcapng

#endif  // SKUA_INSPECT_PCAPNG_H_
