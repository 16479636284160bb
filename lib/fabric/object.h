// What all of the provider's objects share: reference counts, and the way in from C.
//
// Each object derives from its libfabric struct. One that another object needs is held by a Use,
// and refuses to close until the last of those has gone.

#ifndef SKUA_FABRIC_OBJECT_H_
#define SKUA_FABRIC_OBJECT_H_

#include <rdma/fabric.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <new>
#include <utility>

#include "fabric/provider.h"

namespace skua::fabric {

class Object {
 public:
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  bool in_use() const { return users_ != 0; }

  // Whether this process is a forked child of the one that opened it.
  bool is_inherited() const { return getpid() != opener_; }

  // Objects that can do these hide them.
  int Bind(fid_t /*other*/, uint64_t /*flags*/) { return -FI_ENOSYS; }
  int Control(int /*command*/, void* /*argument*/) { return -FI_ENOSYS; }

 protected:
  Object() = default;
  ~Object() = default;

 private:
  template <typename T>
  friend class Use;

  std::atomic<size_t> users_ = 0;
  const pid_t opener_ = getpid();
};

template <typename T>
class Use {
 public:
  Use() = default;
  explicit Use(T* object) : object_(object) {
    if (object_ != nullptr) ++object_->users_;
  }
  Use(Use&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Use& operator=(Use other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Use() {
    if (object_ != nullptr) --object_->users_;
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

// `T::Fid` is the libfabric struct that T derives from, and `handle` points to it or its first
// field.
template <typename T>
T& Downcast(void* handle) {
  return static_cast<T&>(*static_cast<typename T::Fid*>(handle));
}

// Turns a method of T, or a function whose first parameter is T&, into an entry of an ops table.
template <auto kFunction, typename T, typename Result, typename... Arguments>
struct Entry {
  template <typename Handle>
  static Result Call(Handle* handle, Arguments... arguments) noexcept {
    try {
      if constexpr (std::is_member_function_pointer_v<decltype(kFunction)>) {
        return (Downcast<T>(handle).*kFunction)(arguments...);
      } else {
        return kFunction(Downcast<T>(handle), arguments...);
      }
    } catch (const std::bad_alloc&) {
      if constexpr (std::is_signed_v<Result>) return -FI_ENOMEM;
      return Result{};
    }
  }

  template <typename Handle>
  using Pointer = Result (*)(Handle*, Arguments...);

  template <typename Handle>
  constexpr operator Pointer<Handle>() const {  // NOLINT(google-explicit-constructor)
    return &Call<Handle>;
  }
};

template <auto kFunction, typename T, typename Result, typename... Arguments>
Entry<kFunction, T, Result, Arguments...> EntryFor(Result (T::*)(Arguments...));
template <auto kFunction, typename T, typename Result, typename... Arguments>
Entry<kFunction, T, Result, Arguments...> EntryFor(Result (*)(T&, Arguments...));

template <auto kFunction>
inline constexpr decltype(EntryFor<kFunction>(kFunction)) kEntry{};

// The same for the small-message path. All that is not marked noinline becomes one function, in
// which the call's constant flags fold away.
template <typename Plain>
struct HotEntry {
  template <typename Result, typename... Arguments>
  [[gnu::flatten]] static Result Call(Arguments... arguments) noexcept {
    return Plain::Call(arguments...);
  }

  template <typename Result, typename... Arguments>
  using Pointer = Result (*)(Arguments...);

  template <typename Result, typename... Arguments>
  constexpr operator Pointer<Result, Arguments...>() const {  // NOLINT(google-explicit-constructor)
    return &Call<Result, Arguments...>;
  }
};

template <auto kFunction>
inline constexpr HotEntry<decltype(EntryFor<kFunction>(kFunction))> kHotEntry{};

// Fills any slot of an ops table: libfabric's inline wrappers do not check for null.
struct Unsupported {
  template <typename Result, typename... Arguments>
  using Pointer = Result (*)(Arguments...);

  template <typename Result, typename... Arguments>
  constexpr operator Pointer<Result, Arguments...>() const {  // NOLINT(google-explicit-constructor)
    return [](Arguments...) -> Result { return -FI_ENOSYS; };
  }
};
inline constexpr Unsupported kUnsupported;

template <typename T>
struct BasicOps {
  static int Close(T& object) {
    if (object.is_inherited()) return 0;  // Its ports and threads are the parent's.
    if (object.in_use()) return -FI_EBUSY;
    delete &object;
    return 0;
  }
  static int Bind(T& object, fid_t other, uint64_t flags) { return object.Bind(other, flags); }
  static int Control(T& object, int command, void* argument) {
    return object.Control(command, argument);
  }

  static inline fi_ops table = {.size = sizeof(fi_ops),
                                .close = kEntry<&Close>,
                                .bind = kEntry<&Bind>,
                                .control = kEntry<&Control>,
                                .ops_open = kUnsupported,
                                .tostr = kUnsupported,
                                .ops_set = kUnsupported};
};

template <typename T>
fid MakeFid(size_t fclass, void* context) {
  return {.fclass = fclass, .context = context, .ops = &BasicOps<T>::table};
}

// Null unless it is one of our own objects of this type.
template <typename T>
T* As(fid_t handle) {
  return handle != nullptr && handle->ops == &BasicOps<T>::table ? &Downcast<T>(handle) : nullptr;
}

// Makes an object, runs its Open, and hands it to the application or unwinds it.
template <typename T, typename Handle, typename... Arguments>
int Create(Handle** handle, Arguments&&... arguments) try {
  if (handle == nullptr) return -FI_EINVAL;
  auto object = std::make_unique<T>(std::forward<Arguments>(arguments)...);
  if constexpr (requires { object->Open(); }) {
    if (const int result = object->Open(); result != 0) return result;
  }
  *handle = object.release();
  return 0;
} catch (const std::bad_alloc&) {
  return ComplainOfMemory();
}

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_OBJECT_H_
