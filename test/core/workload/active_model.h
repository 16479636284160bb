// Random active messages, with replies and pulls. Each runs at most once, and in order among the
// requests, or the replies, between its two nodes.

#ifndef SKUA_CORE_WORKLOAD_ACTIVE_MODEL_H_
#define SKUA_CORE_WORKLOAD_ACTIVE_MODEL_H_

#include <deque>
#include <map>
#include <tuple>

#include "core/workload/world.h"

namespace skua::test {

class ActiveModel {
 public:
  explicit ActiveModel(World& world) : world_(world) {}

  void OnStart(Node& node);
  void OnExit(Node& node);

  void Request(Node& from) { Start(from, world_.AnyPeerOf(from), 0); }

  // Pulls the payloads that handlers left for later.
  void PullAll(Node& node);

  void Check();

 private:
  struct Call {
    Attempt* attempt = nullptr;
    bool reply = false;
    bool known_handler = true;
    bool handled = false;
    uint64_t pending = 0;
    Transfer* pull = nullptr;
  };

  void Start(Node& from, Node& to, uint32_t reply_to);
  void Handle(Node& node, const ActiveMessage& message);
  void Pull(Call& call);
  void CheckPull(const Call& call);

  World& world_;
  std::deque<Call> calls_;  // A call's only argument is its position here.
  std::map<std::tuple<size_t, size_t, bool, std::pair<uint32_t, Priority>>, uint64_t> next_in_lane_;
};

}  // namespace skua::test

#endif  // SKUA_CORE_WORKLOAD_ACTIVE_MODEL_H_
