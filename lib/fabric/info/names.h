// Addresses as applications see them: a sockaddr_in, or "fi_sockaddr_in://192.0.2.1:7000".

#ifndef SKUA_FABRIC_INFO_NAMES_H_
#define SKUA_FABRIC_INFO_NAMES_H_

#include <skua/address.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace skua::fabric {

// `format` is FI_ADDR_STR, or anything else for a sockaddr_in. A string includes its terminator.
std::string EncodeName(uint32_t format, Address address);
std::optional<Address> DecodeName(uint32_t format, const void* name, size_t size = SIZE_MAX);

// Copies as much as fits and sets `*size` to what is needed. -FI_ETOOSMALL if that is more.
int CopyName(uint32_t format, Address address, void* name, size_t* size);

// Replaces an address field of an fi_info.
void StoreName(uint32_t format, Address address, void*& name, size_t& size);

// Either may be null, which leaves that part zero. `node` may also be a name in string format.
std::optional<Address> Resolve(const char* node, const char* service, bool numeric = false);

// The local host from which the kernel would reach `destination`; zero if it would not.
uint32_t SourceHostFor(Address destination);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_NAMES_H_
