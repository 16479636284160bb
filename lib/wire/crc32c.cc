#include "wire/crc32c.h"

#include <isa-l/crc.h>

namespace skua::wire {

uint32_t Crc32c::AddLong(uint32_t state, base::Bytes bytes) {
  // ISA-L only reads the buffer, but does not declare it const.
  auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
  return crc32_iscsi(data, static_cast<int>(bytes.size()), state);
}

}  // namespace skua::wire
