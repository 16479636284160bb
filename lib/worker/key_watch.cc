#include "worker/key_watch.h"

#include <chrono>
#include <set>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace skua::worker {

void KeyWatch::Add(const message::Device& device, std::shared_ptr<KeyFile> file, base::Time now) {
  files_.emplace_back(&device, std::move(file));
  ReviewLater(now);
}

std::shared_ptr<KeyFile> KeyWatch::FileOf(const message::Device& device) const {
  for (const auto& [owner, file] : files_) {
    if (owner == &device) return file;
  }
  return nullptr;
}

crypto::SharedKeyring KeyWatch::KeysOf(const message::Device& device) const {
  const std::shared_ptr<KeyFile> file = FileOf(device);
  return file != nullptr ? file->keys() : nullptr;
}

void KeyWatch::ReviewLater(base::Time now) {
  engine_.SetAlarm(now + std::chrono::milliseconds(500), [this] {
    ReviewLater(engine_.now());
    // Devices may share one, and the log hook may add a device.
    std::set<std::shared_ptr<KeyFile>> distinct;
    for (const auto& [device, file] : files_) distinct.insert(file);
    for (const std::shared_ptr<KeyFile>& file : distinct) Review(*file);
  });
}

void KeyWatch::Review(KeyFile& file) {
  const absl::StatusOr<crypto::SharedKeyring> keys =
      file.Review([this](LogLevel level, std::string_view text) { engine_.Log(level, text); });
  if (keys.ok() && *keys == nullptr) return;
  const absl::Status status =
      keys.ok() ? engine_.ReplaceKeys(file.keys().get(), *keys) : keys.status();
  if (!status.ok()) {
    return engine_.Log(LogLevel::kWarning,
                       absl::StrCat("the keys stay as they were: ", status.message()));
  }
  file.set_keys(*keys);
  engine_.Log(LogLevel::kInfo, "took " + file.Describe());
}

}  // namespace skua::worker
