#include "packet/local/loans.h"

#include <atomic>
#include <utility>

namespace skua::packet {

wire::Loan Loans::Lend(base::Bytes payload) {
  has_lent_ = true;
  return {.address = reinterpret_cast<uintptr_t>(payload.data()),
          .bytes = payload.size(),
          .guard_address = reinterpret_cast<uintptr_t>(&guard_),
          .guard = ++guard_,
          .recalls = recalls_};
}

// Each side writes its own word and then reads the other's, so at least one sees the other.
void Loans::Recall() {
  if (!std::exchange(has_lent_, false)) return;
  out_.recalls.store(++recalls_);
  if (const uint32_t borrowing = out_.borrowing.load(); borrowing % 2 != 0) {
    line_.WaitWhile(out_.borrowing, borrowing);
  }
}

bool Loans::Borrow(const wire::Loan& loan, std::span<const iovec> to) {
  if (is_forbidden_) return false;
  in_.borrowing.store(++borrowing_);
  uint64_t guard = 0;
  const link::Attempt read = in_.recalls.load() == loan.recalls
                                 ? line_.Read({loan.address, loan.guard_address}, to, guard)
                                 : link::Attempt::kLater;
  std::atomic_thread_fence(std::memory_order_acquire);
  const bool was_recalled = in_.recalls.load() != loan.recalls;
  in_.borrowing.store(++borrowing_, std::memory_order_release);
  if (read == link::Attempt::kRefused) {
    is_forbidden_ = true;
    in_.refuses_loans.store(1, std::memory_order_relaxed);
  }
  return read == link::Attempt::kDone && !was_recalled && guard - loan.guard <= UINT32_MAX;
}

}  // namespace skua::packet
