#include "perf/locate.h"

#include <algorithm>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/interrupt.h"
#include "common/keys.h"
#include "perf/native_transport.h"

namespace skua::perf {
namespace {

struct FailureListener final : Listener {
  void OnMessage(const Message& /*message*/) override {}
  void OnTransferred(Header /*header*/) override {}
  void OnFailure(const std::string& cause) override {
    status.Update(absl::UnavailableError(cause));
  }

  absl::Status status;
};

absl::Status Knock(Transport& transport, Address address, std::chrono::nanoseconds patience) {
  const absl::StatusOr<std::string> name = transport.Resolve(address.ToString());
  const absl::StatusOr<uint32_t> endpoint = name.ok() ? transport.OpenEndpoint("") : name.status();
  const absl::StatusOr<uint64_t> peer =
      endpoint.ok() ? transport.AddPeer(*endpoint, *name) : endpoint.status();
  if (!peer.ok()) return peer.status();

  const Route route = {.endpoint = *endpoint, .peer = *peer};
  const Header for_no_session = {Kind::kData, Header::kChannels - 1};
  const Clock::time_point deadline = Clock::now() + patience;
  FailureListener listener;
  for (bool sent = false; listener.status.ok() && !(sent && transport.is_idle());) {
    if (apps::IsInterrupted()) return absl::CancelledError("interrupted");
    if (Clock::now() > deadline) {
      const std::string trouble = transport.FindTrouble(route, std::chrono::seconds(0));
      return absl::DeadlineExceededError(trouble.empty() ? "no answer" : trouble);
    }
    sent = sent || transport.SendCopy(route, for_no_session, "");
    transport.Poll(listener);
  }
  return listener.status;
}

}  // namespace

absl::StatusOr<Address> Locate(std::span<const Address> addresses, const TransportOpener& open,
                               std::chrono::nanoseconds patience) {
  using std::chrono::milliseconds;
  if (addresses.size() == 1) return addresses.front();
  const Clock::time_point deadline = Clock::now() + patience;
  for (milliseconds turn(100);; turn = std::min(2 * turn, milliseconds(1600))) {
    const Clock::time_point began = Clock::now();
    std::vector<std::string> causes;
    bool has_hope = false;
    bool was_refused = false;
    for (const Address address : addresses) {
      const auto transport = open(address);
      const absl::Status status =
          transport.ok() ? Knock(**transport, address, turn) : transport.status();
      if (status.ok()) return address;
      if (absl::IsCancelled(status)) return status;
      has_hope = has_hope || absl::IsDeadlineExceeded(status) || absl::IsUnavailable(status);
      const std::string cause(status.message());
      was_refused = was_refused || (absl::IsUnavailable(status) && apps::IsAboutKeys(cause));
      const std::string name = address.ToString();
      causes.push_back(cause.find(name) == std::string::npos ? absl::StrCat(name, ": ", cause)
                                                             : cause);
    }
    if (!has_hope || was_refused) return absl::FailedPreconditionError(absl::StrJoin(causes, "; "));
    if (Clock::now() >= deadline) return absl::UnavailableError(absl::StrJoin(causes, "; "));
    std::this_thread::sleep_until(began + turn);  // Another provider may refuse at once.
  }
}

absl::StatusOr<Address> Locate(std::span<const Address> addresses, Worker& worker,
                               std::chrono::nanoseconds patience) {
  return Locate(
      addresses, [&worker](Address) { return OpenNativeTransport(worker); }, patience);
}

}  // namespace skua::perf
