// Encodes the blocks of a pcapng file. Frames get made-up IPv4 and UDP headers, which carry their
// true addresses, so that every kind of link looks alike.

#ifndef SKUA_RUNTIME_INSPECT_PCAPNG_H_
#define SKUA_RUNTIME_INSPECT_PCAPNG_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/inspect/status_file.h"

namespace skua::runtime::pcapng {

// Each appends one block. Interfaces are numbered in the order of their blocks, from zero.
void AppendSection(std::string& out);
void AppendInterface(std::string& out, std::string_view name);
void AppendFrame(std::string& out, uint32_t interface, const FrameRecord& record,
                 base::Bytes captured);

}  // namespace skua::runtime::pcapng

#endif  // SKUA_RUNTIME_INSPECT_PCAPNG_H_
