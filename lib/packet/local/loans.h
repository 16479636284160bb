// Long payloads between neighbours: the source lends its buffer, and the sink reads straight from
// it.
//
// The source can take all its loans back at any time. The sink looks for that before it reads and
// after, and the source waits a moment for a read that has begun. A loan that cannot be read is no
// error: the sink asks for a copy through the ring.

#ifndef SKUA_PACKET_LOCAL_LOANS_H_
#define SKUA_PACKET_LOCAL_LOANS_H_

#include <sys/uio.h>

#include <cstdint>
#include <span>

#include "base/bytes.h"
#include "link/local_host.h"
#include "wire/ring.h"

namespace skua::packet {

class Loans {
 public:
  // `out` is of the ring that we write. The guard's first value is random.
  Loans(link::Line& line, wire::RingControl& out, wire::RingControl& in, uint64_t guard)
      : line_(line), out_(out), in_(in), guard_(guard) {}

  bool CanLend() const { return out_.refuses_loans.load(std::memory_order_relaxed) == 0; }
  wire::Loan Lend(base::Bytes payload);
  // Comes before a buffer that may still be on loan goes back to its owner.
  void Recall();

  // If this fails, `to` may hold anything.
  [[nodiscard]] bool Borrow(const wire::Loan& loan, std::span<const iovec> to);

 private:
  link::Line& line_;
  wire::RingControl& out_;
  wire::RingControl& in_;
  // Proves to a sink that it has read this process, and neither a fork of it nor its pid's heir.
  uint64_t guard_;
  uint32_t recalls_ = 0;
  uint32_t borrowing_ = 0;
  bool has_lent_ = false;  // Since the last recall.
  bool is_forbidden_ = false;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_LOCAL_LOANS_H_
