#include "sim/machine.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <optional>
#include <utility>

namespace skua::sim {

using link::Attempt;

// What the two ends of a line have in common.
struct Machine::Wire {
  Wire(Machine& of, size_t bytes)
      : machine(of), identity(++of.last_wire_), block(std::calloc(bytes + 64, 1), std::free) {
    void* start = block.get();
    size_t room = bytes + 64;
    memory = {static_cast<std::byte*>(std::align(64, bytes, start, room)), bytes};
    machine.wires_[identity] = this;
  }
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  ~Wire() { machine.wires_.erase(identity); }

  Machine& machine;
  const uint64_t identity;
  const std::unique_ptr<void, void (*)(void*)> block;
  base::MutableBytes memory;
  std::array<End*, 2> ends{};  // Null once it has hung up.
  std::array<std::optional<link::Introduction>, 2> said;
  std::array<std::shared_ptr<link::Doorbell>, 2> doorbells;
};

class Machine::Host final : public link::LocalHost {
 public:
  Host(Machine& machine, const LocalRules& rules, std::function<void()> on_event)
      : machine_(machine), rules_(rules), on_event_(std::move(on_event)) {
    machine.doors_[door_] = this;
  }
  ~Host() override;

  uint32_t OpenDoor() override { return door_; }
  Attempt Call(uint32_t door, size_t bytes, std::unique_ptr<link::Line>& line) override;
  link::Line* FindCaller(uint64_t ticket, size_t bytes) override;
  std::unique_ptr<link::Line> TakeCaller(uint64_t ticket) override;
  std::unique_ptr<link::Line> Loop(size_t bytes) override;
  link::Doorbell& doorbell() override { return *doorbell_; }
  size_t TakeEvents(std::span<Event> events) override;

  const LocalRules& rules() const { return rules_; }
  const std::shared_ptr<link::Doorbell>& shared_doorbell() const { return doorbell_; }
  void Signal(End& end) {
    if (std::ranges::count(signalled_, &end) == 0) signalled_.push_back(&end);
    on_event_();
  }
  void Forget(End& end) { std::erase(signalled_, &end); }

 private:
  Machine& machine_;
  const LocalRules& rules_;
  const std::function<void()> on_event_;
  const uint32_t door_ = ++machine_.last_door_;
  const std::shared_ptr<link::Doorbell> doorbell_ = std::make_shared<link::Doorbell>();
  std::deque<End*> signalled_;
  std::vector<std::unique_ptr<End>> callers_;
};

class Machine::End final : public link::Line {
 public:
  End(Host& host, std::shared_ptr<Wire> wire, size_t side, size_t other_side)
      : host_(host), wire_(std::move(wire)), side_(side), other_side_(other_side) {
    wire_->ends[side] = this;
    wire_->doorbells[side] = host.shared_doorbell();
  }
  ~End() override {
    host_.Forget(*this);
    wire_->ends[side_] = nullptr;
    Wake();
  }

  link::LocalHost::Event event() const { return {owner_, other() == nullptr}; }
  bool HasTicket(uint64_t ticket) const {
    return wire_->said[other_side_] && wire_->said[other_side_]->ticket == ticket;
  }

  base::MutableBytes memory() const override { return wire_->memory; }
  uint64_t identity() const override { return wire_->identity; }
  Attempt Say(const link::Introduction& ours) override {
    const Attempt attempt = other() != nullptr ? host_.rules().lines : Attempt::kRefused;
    if (attempt == Attempt::kDone) wire_->said[side_] = ours;
    return attempt;
  }
  Attempt Hear(link::Introduction& theirs) override {
    if (!wire_->said[other_side_]) return Attempt::kLater;
    theirs = *wire_->said[other_side_];
    return Attempt::kDone;
  }
  void SetOwner(void* owner) override {
    owner_ = owner;
    if (other() == nullptr) host_.Signal(*this);
  }
  link::Doorbell& doorbell() const override { return *wire_->doorbells[other_side_]; }
  void Wake() override {
    if (other() != nullptr && other()->owner_ != nullptr) other()->host_.Signal(*other());
  }
  bool HasEnded() override { return other() == nullptr; }
  void Discard(base::MutableBytes part) override { std::ranges::fill(part, std::byte()); }
  Attempt Read(const link::Foreign& from, std::span<const iovec> to, uint64_t& guard) override;
  void WaitWhile(const std::atomic<uint32_t>& /*word*/, uint32_t /*value*/) override {}

 private:
  End* other() const { return wire_->ends[other_side_]; }

  Host& host_;
  const std::shared_ptr<Wire> wire_;
  const size_t side_;
  const size_t other_side_;
  void* owner_ = nullptr;
};

Attempt Machine::End::Read(const link::Foreign& from, std::span<const iovec> to, uint64_t& guard) {
  const LocalRules& rules = host_.rules();
  if (rules.before_read) rules.before_read();
  if (rules.reads != Attempt::kDone) return rules.reads;
  if (other() == nullptr) return Attempt::kLater;
  const auto copy = [](void* place, uint64_t address, size_t bytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): all neighbours are in this process.
    std::memcpy(place, reinterpret_cast<const void*>(address), bytes);
  };
  uint64_t address = from.address;
  for (const iovec& segment : to) {
    copy(segment.iov_base, std::exchange(address, address + segment.iov_len), segment.iov_len);
  }
  copy(&guard, from.guard_address, sizeof guard);
  return Attempt::kDone;
}

Machine::Host::~Host() {
  callers_.clear();
  machine_.doors_.erase(door_);
}

Attempt Machine::Host::Call(uint32_t door, size_t bytes, std::unique_ptr<link::Line>& line) {
  const auto found = machine_.doors_.find(door);
  if (found == machine_.doors_.end()) return Attempt::kRefused;
  Host& called = *found->second;
  std::erase_if(called.callers_, [](const auto& caller) { return caller->HasEnded(); });
  const auto wire = std::make_shared<Wire>(machine_, bytes);
  line = std::make_unique<End>(*this, wire, 0, 1);
  called.callers_.push_back(std::make_unique<End>(called, wire, 1, 0));
  return Attempt::kDone;
}

link::Line* Machine::Host::FindCaller(uint64_t ticket, size_t /*bytes*/) {
  const auto found =
      std::ranges::find_if(callers_, [&](const auto& each) { return each->HasTicket(ticket); });
  return found != callers_.end() ? found->get() : nullptr;
}

std::unique_ptr<link::Line> Machine::Host::TakeCaller(uint64_t ticket) {
  const auto found =
      std::ranges::find_if(callers_, [&](const auto& each) { return each->HasTicket(ticket); });
  std::unique_ptr<link::Line> line = std::move(*found);
  callers_.erase(found);
  return line;
}

std::unique_ptr<link::Line> Machine::Host::Loop(size_t bytes) {
  return std::make_unique<End>(*this, std::make_shared<Wire>(machine_, bytes), 0, 0);
}

size_t Machine::Host::TakeEvents(std::span<Event> events) {
  size_t count = 0;
  for (; count < events.size() && !signalled_.empty(); signalled_.pop_front()) {
    events[count++] = signalled_.front()->event();
  }
  if (!signalled_.empty()) on_event_();
  return count;
}

std::unique_ptr<link::LocalHost> Machine::OpenHost(const LocalRules& rules,
                                                   std::function<void()> on_event) {
  return std::make_unique<Host>(*this, rules, std::move(on_event));
}

std::vector<base::MutableBytes> Machine::Memories() const {
  std::vector<base::MutableBytes> memories;
  memories.reserve(wires_.size());
  for (const auto& [identity, wire] : wires_) memories.push_back(wire->memory);
  return memories;
}

}  // namespace skua::sim
