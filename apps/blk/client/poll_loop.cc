#include "blk/client/poll_loop.h"

#include <array>
#include <utility>

#include "common/device.h"
#include "common/interrupt.h"
#include "common/keys.h"
#include "common/output.h"

namespace skua::blk {
namespace {

// A name that is mistyped should not take a timeout to show.
absl::StatusOr<std::string> CheckTarget(std::string_view text) {
  absl::StatusOr<std::string> target = ParseTarget(text);
  if (!target.ok()) return target;
  const auto addresses = ResolveAddresses(*target);
  return addresses.ok() ? target : addresses.status();
}

}  // namespace

void AddConnectOption(apps::CommandLine& line, InitiatorOptions& options) {
  line.Add("connect", "HOST:PORT", "The target", apps::Into(options.target, CheckTarget));
}

absl::StatusOr<PollLoop> PollLoop::Open(InitiatorOptions options) {
  options.log = [](void*, skua_log_level, const char* line) {
    if (apps::IsNewsOfKeyFile(line) || apps::IsAboutLinks(line)) apps::Say(line);
  };
  absl::StatusOr<Initiator> initiator = OpenInitiator(options);
  if (!initiator.ok()) return initiator.status();
  return PollLoop(*std::move(initiator));
}

PollLoop::PollLoop(Initiator initiator)
    : initiator_(std::move(initiator)), interrupts_(apps::CatchInterrupts()) {}

std::string PollLoop::target() const {
  std::array<char, SKUA_ADDRESS_TEXT_BYTES> text{};
  return skua_address_format(skua_blk_initiator_target(initiator()), text.data(), text.size());
}

PollLoop::Volumes PollLoop::Inquire(const std::optional<std::string>& name) {
  std::optional<Answer> answer;
  const auto keep = [](void* user, const skua_blk_result* result) {
    *static_cast<std::optional<Answer>*>(user) = Answer::Of(*result);
  };
  const skua_error error = name ? skua_blk_describe(initiator(), name->c_str(), keep, &answer)
                                : skua_blk_list(initiator(), keep, &answer);
  if (error != SKUA_OK) answer = Answer::OfRefusal(error);
  while (!answer) {
    absl::Status status = apps::IsInterrupted()
                              ? absl::CancelledError("interrupted before the target answered")
                              : Turn(std::chrono::steady_clock::now());
    if (status.ok()) continue;
    initiator_.reset();  // Its callback must not outlive `answer`.
    return status;
  }
  if (answer->error != 0) return absl::UnavailableError(answer->text);
  return std::move(answer->volumes);
}

absl::Status PollLoop::Turn(std::chrono::steady_clock::time_point now) {
  const int work = skua_blk_initiator_poll(initiator());
  if (work < 0) return absl::InternalError(skua_describe(static_cast<skua_error>(-work)));
  if (work != 0) {
    idler_.OnWork();
  } else if (idler_.IsDrowsy(now)) {
    SleepOn(std::chrono::nanoseconds(skua_blk_initiator_prepare_sleep(initiator())),
            skua_blk_initiator_descriptor(initiator()), apps::IsInterrupted() ? -1 : interrupts_);
  }
  return absl::OkStatus();
}

}  // namespace skua::blk
