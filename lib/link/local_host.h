// What a worker needs from the system to reach its neighbours, which are other workers on its host.
//
// One thread at a time uses a LocalHost and its lines, and it outlives them. A neighbour is not
// trusted: it may write anything into the memory that it shares with us, at any time.

#ifndef SKUA_LINK_LOCAL_HOST_H_
#define SKUA_LINK_LOCAL_HOST_H_

#include <sys/uio.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/bytes.h"

namespace skua::link {

// A worker has one, which all its neighbours share.
struct Doorbell {
  alignas(128) std::atomic<uint64_t> rung;
  // Zero while the worker polls. Otherwise it numbers the sleep.
  alignas(128) std::atomic<uint32_t> sleep;
};

// What each end of a line says, once.
struct Introduction {
  uint64_t ticket = 0;  // Names the line.
  uint64_t first_stamp = 0;
  std::array<std::byte, 24> signature{};
};

// Memory of the neighbour's own, and a word there that is read with it.
struct Foreign {
  uint64_t address = 0;
  uint64_t guard_address = 0;
};

enum class Attempt : uint8_t {
  kDone,
  kLater,  // The system is short of something that others are about to give back.
  kRefused,
};

// One end of a private line between two workers of one user. Destroying it hangs up.
class Line {
 public:
  Line() = default;
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;
  virtual ~Line() = default;

  // All zeros at first. A page takes room only once it has been used.
  virtual base::MutableBytes memory() const = 0;
  // The same at both ends, and for no other line on this host.
  virtual uint64_t identity() const = 0;

  // The caller says its part first, and the other end answers.
  virtual Attempt Say(const Introduction& ours) = 0;
  // kLater if nothing has been said. After kDone the line is whole.
  virtual Attempt Hear(Introduction& theirs) = 0;

  // The rest needs a whole line.

  // Events name the owner.
  virtual void SetOwner(void* owner) = 0;
  virtual Doorbell& doorbell() const = 0;  // The neighbour's.
  virtual void Wake() = 0;
  // A process that has ended has not hung up while a child of its holds the line. This tells.
  virtual bool HasEnded() = 0;

  // Gives the pages of a part of memory() back.
  virtual void Discard(base::MutableBytes part) = 0;
  // Fills `to`, and then `guard`. With kLater, other memory may yet be readable.
  virtual Attempt Read(const Foreign& from, std::span<const iovec> to, uint64_t& guard) = 0;
  // Waits for a few milliseconds at most.
  virtual void WaitWhile(const std::atomic<uint32_t>& word, uint32_t value) = 0;
};

class LocalHost {
 public:
  struct Event {
    void* owner;
    bool hung_up;  // Or else it has been woken.
  };

  LocalHost() = default;
  LocalHost(const LocalHost&) = delete;
  LocalHost& operator=(const LocalHost&) = delete;
  virtual ~LocalHost() = default;

  // The number at which neighbours can call us, which stays the same. Zero if they cannot.
  virtual uint32_t OpenDoor() = 0;
  // A line has `bytes` of memory.
  virtual Attempt Call(uint32_t door, size_t bytes, std::unique_ptr<Line>& line) = 0;
  // A caller that has introduced itself with this ticket, if any. It stays until it is taken.
  virtual Line* FindCaller(uint64_t ticket, size_t bytes) = 0;
  virtual std::unique_ptr<Line> TakeCaller(uint64_t ticket) = 0;
  // A whole line to ourselves, or null.
  virtual std::unique_ptr<Line> Loop(size_t bytes) = 0;

  // Ours. These two need a line to have been made.
  virtual Doorbell& doorbell() = 0;
  // Fills a prefix of `events` and returns its length. A hang-up is reported once.
  virtual size_t TakeEvents(std::span<Event> events) = 0;
};

}  // namespace skua::link

#endif  // SKUA_LINK_LOCAL_HOST_H_
