#include "worker/key_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "link/device_spec.h"
#include "os/descriptor.h"
#include "os/system_error.h"

namespace skua::worker {
namespace {

constexpr size_t kMostFileBytes = size_t{1} << 20U;
constexpr size_t kKeyDigits = 2 * kKeyBytes;
constexpr std::string_view kCure =
    "; it needs at least one, which `skua-info keygen NEW_FILE` makes";

bool IsHexDigit(char letter) { return absl::ascii_isxdigit(letter); }

// All that counts in the file is ASCII, so this is all the decoding that UTF-16 needs.
std::span<char> Narrow(std::span<char> text) {
  const std::string_view start(text.data(), text.size());
  const bool is_little = start.starts_with("\xff\xfe");
  if (!is_little && !start.starts_with("\xfe\xff")) return text;
  size_t size = 0;
  for (size_t at = 2; at + 1 < text.size(); at += 2) {
    const char low = text[is_little ? at : at + 1];
    text[size++] = text[is_little ? at + 1 : at] != 0 ? '?' : low == '\xa0' ? ' ' : low;
  }
  return text.first(size);
}

std::string_view Trim(std::string_view line) {
  for (size_t before = SIZE_MAX; std::exchange(before, line.size()) != line.size();) {
    // The last two are a no-break space, and a byte-order mark, which joined files have anywhere.
    for (const std::string_view blank : {" ", "\t", "\xc2\xa0", "\xef\xbb\xbf"}) {
      if (line.starts_with(blank)) line.remove_prefix(blank.size());
      if (line.ends_with(blank)) line.remove_suffix(blank.size());
    }
  }
  return line;
}

// Returns what is wrong with it, or nothing.
std::string ParseKey(std::string_view digits, SecretKey& key) {
  if (digits.starts_with("0x") || digits.starts_with("0X")) digits.remove_prefix(2);
  const auto good =
      static_cast<size_t>(std::ranges::find_if_not(digits, IsHexDigit) - digits.begin());
  if (good != digits.size()) {
    return absl::StrCat("character ", good + 1, " of the key is not a hex digit");
  }
  if (digits.size() != kKeyDigits) {
    return absl::StrCat("the key is too ", digits.size() < kKeyDigits ? "short" : "long", ", with ",
                        digits.size(), " hex digits");
  }
  for (size_t i = 0; i < kKeyBytes; ++i) {
    uint8_t value = 0;
    std::from_chars(digits.data() + 2 * i, digits.data() + 2 * i + 2, value, 16);
    key.bytes[i] = std::byte{value};
  }
  return {};
}

absl::StatusOr<std::vector<SecretKey>> ParseKeys(const std::string& path, std::string_view text) {
  std::vector<SecretKey> keys;
  size_t number = 0;
  do {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
    ++number;
    const std::string_view digits = Trim(line.substr(0, line.find('#')));
    if (digits.empty()) continue;
    const std::string fault = keys.size() < kMaxKeys
                                  ? ParseKey(digits, keys.emplace_back())
                                  : absl::StrCat("there are more than ", kMaxKeys, " keys");
    if (!fault.empty()) {
      return absl::InvalidArgumentError(absl::StrCat("key file ", path, ", line ", number, ": ",
                                                     fault,
                                                     "; a line holds one key of 64 hex digits"));
    }
  } while (!text.empty());
  if (!keys.empty()) return keys;
  return absl::InvalidArgumentError(absl::StrCat(
      "key file ", path, ", line ", number, ": the file is empty of keys", std::string(kCure)));
}

// No shell expands a tilde behind "key_file=".
std::string InFull(const std::string& path) {
  const char* const home = secure_getenv("HOME");
  std::error_code ignored;
  return std::filesystem::absolute(
      path.starts_with("~/") && home != nullptr ? home + path.substr(1) : path, ignored);
}

}  // namespace

absl::StatusOr<std::vector<SecretKey>> ReadKeys(const std::string& path, const LogHook& log) {
  const os::Descriptor file(open(InFull(path).c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  struct stat facts {};
  if (!file.valid() || fstat(file.get(), &facts) != 0) {
    const int error = errno;
    if (link::LooksLikeKey(std::filesystem::path(path).filename().native())) {
      return absl::InvalidArgumentError("key_file= takes the path of a file, and not a key");
    }
    return os::SystemError("open the key file " + path, error);
  }
  const auto text = std::make_unique_for_overwrite<char[]>(kMostFileBytes + 1);
  size_t size = 0;
  const absl::Cleanup wipe = [&] { explicit_bzero(text.get(), size); };
  while (const ssize_t count =
             TEMP_FAILURE_RETRY(read(file.get(), &text[size], kMostFileBytes + 1 - size))) {
    if (count < 0) return os::SystemError("read the key file " + path, errno);
    size += count;
    if (size > kMostFileBytes) {
      return absl::InvalidArgumentError("key file " + path + " is over the limit of 1 MiB");
    }
  }
  const bool others_read = (facts.st_mode & (S_IRGRP | S_IROTH)) != 0;
  if (log && S_ISREG(facts.st_mode) &&
      (others_read || (facts.st_mode & (S_IWGRP | S_IWOTH)) != 0)) {
    log(LogLevel::kWarning,
        absl::StrFormat(
            "other users can %s the key file %s (permissions %04o): run chmod 600 on it",
            others_read ? "read" : "change", path, facts.st_mode & ALLPERMS));
  }
  const std::span<char> narrow = Narrow({text.get(), size});
  absl::StatusOr<std::vector<SecretKey>> keys = ParseKeys(path, {narrow.data(), narrow.size()});
  if (log && keys.ok() && std::ranges::any_of(*keys, crypto::IsBlank)) {
    log(LogLevel::kWarning,
        "the key file " + path + " has a key of all zeros, which anyone can guess");
  }
  return keys;
}

KeyFile::KeyFile(std::string path)
    : path_(std::move(path)), read_(Look()), tried_(read_), seen_(read_) {}

absl::StatusOr<std::shared_ptr<KeyFile>> KeyFile::Of(std::string_view device, const LogHook& log) {
  const absl::StatusOr<link::DeviceSpec> spec = link::DeviceSpec::ParseFirstRail(device);
  if (!spec.ok()) return spec.status();
  const auto option = spec->options.find(link::DeviceSpec::kKeyFile);
  if (option == spec->options.end()) return nullptr;
  KeyFile file(InFull(option->second));  // The program may change its folder.
  absl::StatusOr<crypto::SharedKeyring> keys = file.Read(log);
  if (!keys.ok()) return keys.status();
  file.keys_ = *std::move(keys);
  return std::make_shared<KeyFile>(std::move(file));
}

std::string KeyFile::Describe() const {
  const size_t count = keys_->keys().size();
  return absl::StrCat(count, count == 1 ? " key" : " keys", " from ", path_,
                      "; the first has the id ", crypto::FormatKeyId(keys_->first().id));
}

KeyFile::Version KeyFile::Look() const {
  struct stat facts {};
  if (stat(path_.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) return {};
  return {facts.st_dev, facts.st_ino, facts.st_size, facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec};
}

absl::StatusOr<crypto::SharedKeyring> KeyFile::Read(const LogHook& log) const {
  const absl::StatusOr<std::vector<SecretKey>> keys = ReadKeys(path_, log);
  if (!keys.ok()) return keys.status();
  return crypto::Keyring::Make(*keys);
}

absl::StatusOr<crypto::SharedKeyring> KeyFile::Review(const LogHook& log) {
  const Version now = Look();
  if (std::exchange(seen_, now) != now || now == read_) return nullptr;
  absl::StatusOr<crypto::SharedKeyring> keys =
      now == Version() ? absl::NotFoundError("the key file " + path_ + " has gone") : Read(log);
  if (Look() != now) return nullptr;
  // Only what is wrong with its text lasts as long as the file stays the same.
  if (keys.ok() || absl::IsInvalidArgument(keys.status())) read_ = now;
  const bool is_news = std::exchange(tried_, now) != now;
  return keys.ok() || is_news ? keys : nullptr;
}

}  // namespace skua::worker
