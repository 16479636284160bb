#include "blk/serve/access.h"

#include <fcntl.h>
#include <skua/keys.h>
#include <skua/skua.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "blk/serve/descriptor.h"
#include "common/keys.h"
#include "common/output.h"

namespace skua::blk::serve {
namespace {

constexpr size_t kEveryVolume = SIZE_MAX;
constexpr uint64_t kEveryKey = 0;
constexpr size_t kMostRuleBytes = size_t{1} << 20U;

absl::StatusOr<std::string> ReadRules(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) return apps::FileError("open", path);
  std::string text;
  std::array<char, 4096> piece;
  while (text.size() <= kMostRuleBytes) {
    const ssize_t count = read(file.get(), piece.data(), piece.size());
    if (count < 0) return apps::FileError("read", path);
    if (count == 0) return text;
    text.append(piece.data(), count);
  }
  return absl::OutOfRangeError(path + " is longer than 1 MiB");
}

// The word is never quoted, since it may be a key.
absl::StatusOr<uint64_t> ParseKeyId(std::string word) {
  if (word == "*") return kEveryKey;
  if (word.starts_with("0x") || word.starts_with("0X")) word.erase(0, 2);
  uint64_t id = 0;
  if (word.size() == 16 && absl::SimpleHexAtoi(word, &id) && id != kEveryKey) return id;
  return absl::InvalidArgumentError(
      "a rule begins with * or a key's id, which is 16 hex digits from `skua-info keys FILE`");
}

// Empty if they cannot be known. The library reports a faulty file, and a pipe is for it to read.
std::set<uint64_t> KeyIdsIn(std::string path) {
  const char* const home = secure_getenv("HOME");
  if (path.starts_with("~/") && home != nullptr) path.replace(0, 1, home);
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return {};
  const absl::StatusOr<std::vector<SecretKey>> keys = ReadKeyFile(path);
  if (!keys.ok()) return {};
  std::set<uint64_t> ids;
  for (const SecretKey& key : *keys) ids.insert(IdOf(key));
  return ids;
}

}  // namespace

absl::StatusOr<AccessRules> AccessRules::Parse(std::string text,
                                               const std::vector<std::string>& names) {
  if (text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError("it is not text in UTF-8");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  AccessRules rules;
  size_t number = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const std::vector<std::string> words =
        absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t,"), absl::SkipEmpty());
    if (words.empty()) continue;
    if (const absl::Status status = rules.AddRule(number, words, names); !status.ok()) {
      return absl::InvalidArgumentError(absl::StrCat("line ", number, ": ", status.message()));
    }
  }
  if (rules.rights_.empty()) return absl::InvalidArgumentError("it has no rule");
  return rules;
}

absl::Status AccessRules::AddRule(size_t line, const std::vector<std::string>& words,
                                  const std::vector<std::string>& names) {
  const absl::StatusOr<uint64_t> key = ParseKeyId(words[0]);
  if (!key.ok()) return key.status();
  if (*key != kEveryKey) key_ids_[line] = *key;
  const std::string right = words.size() >= 3 ? absl::AsciiStrToLower(words[1]) : "";
  if (right != "read" && right != "write") {
    return absl::InvalidArgumentError("after the key's id come read or write, and the volumes");
  }
  for (size_t i = 2; i < words.size(); ++i) {
    const size_t volume =
        words[i] == "*" ? kEveryVolume : std::ranges::find(names, words[i]) - names.begin();
    if (volume == names.size()) {
      return absl::InvalidArgumentError("no volume has the name '" + words[i] + "'");
    }
    rights_[{volume, *key}] |= SKUA_ACCESS_READ | (right == "write" ? SKUA_ACCESS_WRITE : 0);
  }
  return absl::OkStatus();
}

unsigned AccessRules::RightsOf(size_t volume, uint64_t key_id) const {
  unsigned rights = 0;
  for (const size_t which : {volume, kEveryVolume}) {
    for (const uint64_t who : {key_id, kEveryKey}) {
      if (const auto found = rights_.find({which, who}); found != rights_.end()) {
        rights |= found->second;
      }
    }
  }
  return rights;
}

bool AccessRules::Mentions(size_t volume) const {
  return std::any_of(rights_.begin(), rights_.end(), [&](const auto& rule) {
    return rule.first.first == volume || rule.first.first == kEveryVolume;
  });
}

const AccessRules& AccessFile::View::rules() {
  if (version_ != file_.version_.load(std::memory_order_relaxed)) {
    const std::lock_guard lock(file_.mutex_);
    rules_ = file_.rules_;
    version_ = file_.version_;
  }
  return *rules_;
}

absl::StatusOr<std::unique_ptr<AccessFile>> AccessFile::Open(const std::string& path,
                                                             std::vector<std::string> names,
                                                             std::string key_file) {
  std::unique_ptr<AccessFile> file(new AccessFile(path, std::move(names), std::move(key_file)));
  std::error_code ignored;
  file->is_followed_ = std::filesystem::is_regular_file(path, ignored);  // A pipe is read once.
  if (absl::Status status = file->Take(ReadRules(path)); !status.ok()) return status;
  return file;
}

void AccessFile::Refresh() {
  if (!is_followed_) return;
  const absl::StatusOr<std::string> before = std::exchange(seen_, ReadRules(path_));
  if (seen_ != before || seen_ == taken_) return;
  const absl::Status status = Take(seen_);
  apps::Say(status.ok() ? "took the new rules of " + path_
                        : absl::StrCat(status.message(), "; the rules stay as they were"));
}

void AccessFile::WarnOfUnknownKeys(const AccessRules& rules) const {
  const std::set<uint64_t> known = KeyIdsIn(key_file_);
  if (known.empty()) return;
  for (const auto& [line, id] : rules.key_ids()) {
    if (known.contains(id)) continue;
    apps::Say(absl::StrCat("warning: ", path_, ": line ", line, ": no key in ", key_file_,
                           " has the id ", apps::FormatKeyId(id), ", so the rule admits nobody"));
  }
}

absl::Status AccessFile::Take(const absl::StatusOr<std::string>& text) {
  taken_ = text;
  if (!text.ok()) return text.status();
  absl::StatusOr<AccessRules> rules = AccessRules::Parse(*text, names_);
  if (!rules.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(path_, ": ", rules.status().message()));
  }
  for (size_t volume = 0; volume < names_.size(); ++volume) {
    if (rules->Mentions(volume)) continue;
    const std::string& name = names_[volume];
    apps::Say(absl::StrCat(path_, " has no rule for the volume ",
                           name.empty() ? "with no name" : name, ", so nobody can use it"));
  }
  WarnOfUnknownKeys(*rules);
  const std::lock_guard lock(mutex_);
  rules_ = std::make_shared<const AccessRules>(*std::move(rules));
  ++version_;
  return absl::OkStatus();
}

}  // namespace skua::blk::serve
