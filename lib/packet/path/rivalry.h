// Who else fills a path's queue: a crowd of senders like us, or a rival that yields only to loss,
// as TCP's CUBIC does.
//
// A window that is steered by delay would give a rival the whole link. So each round trip is
// weighed as evidence, and enough of it starts a contest, which lasts until the evidence is spent.
// A crowd can look the same for a while, so the sign of one counts heavily against a rival.

#ifndef SKUA_PACKET_PATH_RIVALRY_H_
#define SKUA_PACKET_PATH_RIVALRY_H_

#include <algorithm>
#include <cstdint>

namespace skua::packet {

class Rivalry {
 public:
  bool is_contest() const { return contest_; }
  bool is_crowd() const { return evidence_ < 0; }

  // `weight` is for a rival, or if negative against.
  void Weigh(int weight) {
    evidence_ =
        static_cast<int8_t>(std::clamp(evidence_ + weight, is_crowd() ? INT8_MIN : 0, INT8_MAX));
    contest_ = evidence_ >= (contest_ ? 1 : kProof);
  }

  void NoteCrowd() {
    evidence_ = INT8_MIN;
    contest_ = false;
  }

 private:
  static constexpr int8_t kProof = 48;

  int8_t evidence_ = 0;
  bool contest_ = false;
};

}  // namespace skua::packet

#endif  // SKUA_PACKET_PATH_RIVALRY_H_
