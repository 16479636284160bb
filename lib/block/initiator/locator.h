// Finds the way to a target: which of its addresses answers, and from which endpoint of ours.
//
// A search looks the name up again, and pings its addresses a moment apart until one answers. If
// the resolver is slow or fails, the last addresses that it gave are tried meanwhile. After a whole
// peer timeout a new endpoint joins in, since a NAT may have tied the old port to a host that is
// gone. The old one is preferred: the target keeps abandoned writes in order only for an address it
// knows.
//
// It belongs to the initiator's thread, and owns the endpoints.

#ifndef SKUA_BLOCK_INITIATOR_LOCATOR_H_
#define SKUA_BLOCK_INITIATOR_LOCATOR_H_

#include <skua/worker.h>

#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "block/initiator/name_lookup.h"

namespace skua::block {

using Clock = std::chrono::steady_clock;

struct TargetName {
  // Checks the form of HOST:PORT, and looks nothing up.
  static absl::StatusOr<TargetName> Parse(std::string_view text);

  std::string text;
  std::vector<Address> addresses;  // Those known so far, best first.
  NameLookup::Resolver resolver;   // Empty if they cannot change.
};

// Why `target` failed with `error`, or has not answered yet, and the cure.
std::string ExplainTarget(const Worker& worker, Address target, Error error);

class Locator {
 public:
  // `hook` is given to each endpoint that comes into use.
  Locator(Worker& worker, TargetName name, Clock::duration peer_timeout, Endpoint endpoint,
          PeerHook hook);
  Locator(const Locator&) = delete;
  Locator& operator=(const Locator&) = delete;
  ~Locator();

  Endpoint& endpoint() { return endpoint_; }
  const std::string& name() const { return name_.text; }

  // Where the target was last found. New requests may go there only while is_found().
  Address target() const { return target_; }
  bool is_found() const { return is_found_; }

  // The connection has ended.
  void Lose() { is_found_ = false; }

  // What answers is not the target: the next search starts with another address.
  void MoveOn();

  // How many searches it may take to try all that the name leads to. Zero if there is no choice.
  size_t choices() const;

  // Call it outside the poll, while the target is wanted and not found, and no request is open.
  void Search(Clock::time_point now);
  void EndSearch();

  // Takes in the answer of a look-up, which may disown the target.
  void CheckName();

  // False if the completion is not of the search.
  bool OnCompletion(const Completion& completion);

  // Whether something has answered, and the search only waits for a better way.
  bool is_about_to_find() const;

  // Whether an address has no key in common with us, and the others have had their time to answer.
  bool IsRefused(Clock::time_point now) const;

  // Why the search has found nothing so far.
  std::string Explain() const;

  // The longest safe sleep during a search.
  Clock::duration LongestSleep(Clock::time_point now) const;

 private:
  // One address, from one endpoint.
  struct Way {
    Address address;
    bool from_spare = false;
    bool pinging = false;
    Clock::time_point last_ping;
    Error error = Error::kPeerTimeout;
    bool answered = false;
  };

  struct Attempt {
    Clock::time_point began;
    Clock::time_point next_ping;
    std::optional<Clock::time_point> spare_answered;
    bool has_heard_resolver = false;
    std::vector<Way> ways;
  };

  void BeginSearch(Clock::time_point now);
  void ListWays();
  void PingNext(Clock::time_point now);
  void Choose(Clock::time_point now);
  Endpoint& EndpointOf(const Way& way) { return way.from_spare ? *spare_ : endpoint_; }

  Worker& worker_;
  TargetName name_;
  const Clock::duration peer_timeout_;
  const PeerHook hook_;
  NameLookup lookup_;
  absl::Status lookup_status_;
  Clock::time_point next_lookup_;
  bool name_is_fresh_;  // The next search need not ask first.
  Address target_;
  bool is_found_ = false;
  bool shuns_target_ = false;
  std::optional<Attempt> search_;
  std::array<char, 2> pings_{};  // Their places are the contexts of the two endpoints' pings.
  Endpoint endpoint_;
  std::optional<Endpoint> spare_;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_INITIATOR_LOCATOR_H_
