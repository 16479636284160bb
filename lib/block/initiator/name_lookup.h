// Looks a name up on a thread of its own, so that a slow resolver holds up neither a poll nor an
// exit. The thread owns all that it uses, and is left behind if it is still waiting at the end. A
// shared object that has this code must therefore never be unloaded.

#ifndef SKUA_BLOCK_INITIATOR_NAME_LOOKUP_H_
#define SKUA_BLOCK_INITIATOR_NAME_LOOKUP_H_

#include <skua/worker.h>

#include <functional>
#include <future>
#include <optional>
#include <vector>

namespace skua::block {

class NameLookup {
 public:
  using Answer = absl::StatusOr<std::vector<Address>>;
  using Resolver = std::function<Answer()>;

  explicit NameLookup(Resolver resolver) : resolver_(std::move(resolver)) {}

  // Does nothing if one is under way.
  void Start();
  bool is_under_way() const { return answer_.valid(); }

  // Gives each answer once. Never blocks.
  std::optional<Answer> Take();

 private:
  Resolver resolver_;
  std::future<Answer> answer_;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_INITIATOR_NAME_LOOKUP_H_
