// Reading and writing consecutive fields.

#ifndef SKUA_WIRE_CURSOR_H_
#define SKUA_WIRE_CURSOR_H_

#include <cstddef>

#include "base/bytes.h"

namespace skua::wire {

// Neither cursor checks bounds: its user has worked out the size of the fields beforehand.
class Writer {
 public:
  explicit Writer(std::byte* at) : at_(at) {}

  template <typename T>
  void Put(const T& value) {
    base::Store(at_, value);
    at_ += sizeof value;
  }

  std::byte* at() const { return at_; }

 private:
  std::byte* at_;
};

class Reader {
 public:
  explicit Reader(const std::byte* at) : at_(at) {}

  template <typename T>
  T Take() {
    at_ += sizeof(T);
    return base::Load<T>(at_ - sizeof(T));
  }

  const std::byte* at() const { return at_; }

 private:
  const std::byte* at_;
};

}  // namespace skua::wire

#endif  // SKUA_WIRE_CURSOR_H_
