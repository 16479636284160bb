// Owns a file descriptor, which may be negative.

#ifndef SKUA_APPS_BLK_SERVE_DESCRIPTOR_H_
#define SKUA_APPS_BLK_SERVE_DESCRIPTOR_H_

#include <unistd.h>

#include <utility>

namespace skua::blk::serve {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }

 private:
  int number_;
};

}  // namespace skua::blk::serve

#endif  // SKUA_APPS_BLK_SERVE_DESCRIPTOR_H_
