// What the users of OpenSSL in this folder share.

#ifndef SKUA_CRYPTO_OPENSSL_H_
#define SKUA_CRYPTO_OPENSSL_H_

#include <cstddef>
#include <memory>
#include <new>

namespace skua::crypto {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// For a call whose arguments are known to be right, of an algorithm that CheckSupport has found.
inline void Require(bool succeeded) {
  if (!succeeded) throw std::bad_alloc();
}

template <typename T>
Owned<T> Own(T* made, void (*free)(T*)) {
  Require(made != nullptr);
  return {made, free};
}

inline const unsigned char* Raw(const std::byte* bytes) {
  return reinterpret_cast<const unsigned char*>(bytes);
}
inline unsigned char* Raw(std::byte* bytes) { return reinterpret_cast<unsigned char*>(bytes); }

}  // namespace skua::crypto

#endif  // SKUA_CRYPTO_OPENSSL_H_
