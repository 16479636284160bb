// Random sends, receives, peeks and cancels, and the rules that their outcome must obey.
//
// The model does not know when a message arrives, so it judges the whole history at the end. Each
// message between two nodes has a length of its own, which identifies it in any completion.

#ifndef SKUA_CORE_WORKLOAD_MESSAGE_MODEL_H_
#define SKUA_CORE_WORKLOAD_MESSAGE_MODEL_H_

#include <deque>
#include <optional>
#include <vector>

#include "core/workload/world.h"

namespace skua::test {

class MessageModel {
 public:
  explicit MessageModel(World& world) : world_(world) {}

  void Send(Node& from);

  // Enough small messages to one peer, mostly injected and quiet, that they share frames.
  void SendBurst(Node& from);

  void Receive(Node& node);
  void Peek(Node& node);
  void ResolveClaim(Node& node);
  void Cancel(Node& node);
  void OnExit(Node& node);

  // Takes every stored or claimed message.
  void Drain(Node& node);
  void CancelReceives(Node& node);

  void Check();

 private:
  struct Message {
    Attempt* attempt = nullptr;
    How how;
    size_t taken_by = SIZE_MAX;  // A position in `searches_`.
  };

  // A receive or a peek. Their order is the order in which they were posted.
  struct Search {
    Node* node = nullptr;
    Match match;
    base::Time time;
    Transfer* transfer = nullptr;     // Unless it is a peek that claimed nothing.
    std::optional<Completion> found;  // What a peek saw.
    bool peek = false;
    bool takes = true;
    bool claim_open = false;
  };

  size_t UnusedSize(const Node& from, const Node& to, size_t least) const;
  void Send(Node& from, Node& to, size_t size, How how);
  Match AnyMatch(Node& node);
  void Post(Node& node, const Match& match, size_t size);
  void Resolve(Search& claim);

  static bool Matches(const Search& search, const Message& message);
  Message* Identify(const Search& search, const Completion& completion);
  std::vector<std::pair<Completion, const Content*>> Results(const Search& search) const;
  void CheckResult(size_t position, const Completion& completion, const Content* content);
  void CheckNothingWasPassedOver(size_t position);
  bool MayBeLost(const Message& message) const;

  World& world_;
  std::deque<Message> messages_;
  std::deque<Search> searches_;
};

}  // namespace skua::test

#endif  // SKUA_CORE_WORKLOAD_MESSAGE_MODEL_H_
