#include "block/initiator/name_lookup.h"

#include <exception>
#include <string>
#include <thread>

namespace skua::block {

void NameLookup::Start() {
  if (is_under_way()) return;
  std::packaged_task<Answer()> task(resolver_);
  answer_ = task.get_future();
  try {
    std::thread(std::move(task)).detach();
  } catch (const std::system_error& error) {
    std::promise<Answer> failure;
    failure.set_value(absl::ResourceExhaustedError(
        std::string("cannot start a thread to look the name up: ") + error.what()));
    answer_ = failure.get_future();
  }
}

std::optional<NameLookup::Answer> NameLookup::Take() {
  if (!is_under_way() || answer_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return std::nullopt;
  }
  try {
    return answer_.get();
  } catch (const std::exception& exception) {
    return absl::ResourceExhaustedError(std::string("cannot look the name up: ") +
                                        exception.what());
  }
}

}  // namespace skua::block
