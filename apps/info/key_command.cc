// skua-info keygen and keys: they make key files and list them, and never print a key.

#include <fcntl.h>
#include <skua/keys.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "absl/cleanup/cleanup.h"
#include "common/command_line.h"
#include "common/keys.h"
#include "common/output.h"
#include "info/commands.h"

namespace skua::info {
namespace {

using apps::FileError;

void Warn(LogLevel /*level*/, std::string_view line) { apps::Say(line); }

absl::Status WriteKey(int file, const std::string& path, const SecretKey& key) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::array<char, 2 * kKeyBytes + 1> line{};
  const absl::Cleanup wipe = [&] { explicit_bzero(line.data(), line.size()); };
  for (size_t i = 0; i < kKeyBytes; ++i) {
    line[2 * i] = kDigits[std::to_integer<size_t>(key.bytes[i]) / 16];
    line[2 * i + 1] = kDigits[std::to_integer<size_t>(key.bytes[i]) % 16];
  }
  line.back() = '\n';
  errno = ENOSPC;  // Which is what a short write means.
  const bool done = write(file, line.data(), line.size()) == std::ssize(line) && fsync(file) == 0;
  return done ? absl::OkStatus() : FileError("write", path);
}

// So that the new name outlasts a power cut. Not every file system can.
void SyncFolderOf(const std::string& path) {
  const std::string name = path.substr(0, path.rfind('/') + 1) + ".";
  const int folder = open(name.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

absl::Status MakeFile(const std::string& path, const SecretKey& key) {
  constexpr mode_t kPrivate = S_IRUSR | S_IWUSR;
  // O_EXCL also refuses a symbolic link, wherever it leads.
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kPrivate);
  if (file < 0 && errno == EEXIST) {
    return absl::AlreadyExistsError(path + " exists, and is left as it is; --add adds a key to it");
  }
  if (file < 0) return FileError("create", path);
  // The umask may have taken the owner's rights too.
  const absl::Status status =
      fchmod(file, kPrivate) == 0 ? WriteKey(file, path, key) : FileError("protect", path);
  close(file);
  if (!status.ok()) unlink(path.c_str());
  return status;
}

// Locks the file against another --add, which replaces it.
absl::Status CheckForAdding(int file, const std::string& path, struct stat& facts) {
  struct stat named {};
  const bool is_taken = flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (fstat(file, &facts) != 0 || lstat(path.c_str(), &named) != 0) return FileError("read", path);
  if (is_taken || named.st_ino != facts.st_ino) {
    return absl::AbortedError(path + " is being changed by another program; try again");
  }
  if (!S_ISREG(facts.st_mode)) return absl::InvalidArgumentError(path + " is not a plain file");
  const absl::StatusOr<std::vector<SecretKey>> keys = ReadKeyFile(path, Warn);
  if (!keys.ok()) return keys.status();
  if (keys->size() == kMaxKeys) return absl::OutOfRangeError(path + " is full; remove a key first");
  if (uint8_t first = 0; pread(file, &first, 1, 0) == 1 && first >= 0xfe) {
    return absl::InvalidArgumentError(path + " is in UTF-16; save it as UTF-8 first");
  }
  return absl::OkStatus();
}

// With the owner and the permissions of `from`, and a line break at the end.
bool CopyFile(int from, const struct stat& facts, int to) {
  char last = 0;
  return fchown(to, facts.st_uid, facts.st_gid) == 0 &&
         fchmod(to, facts.st_mode & ACCESSPERMS) == 0 &&
         sendfile(to, from, nullptr, facts.st_size) == facts.st_size &&
         pread(from, &last, 1, facts.st_size - 1) == 1 && (last == '\n' || write(to, "\n", 1) == 1);
}

// A reader finds the old file or the new one, and never a part.
absl::Status AddToFile(const std::string& path, const SecretKey& key) {
  const int old_file = open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (old_file < 0 && errno == ELOOP) {
    return absl::InvalidArgumentError(path + " is a symbolic link; name the file that it leads to");
  }
  if (old_file < 0) return FileError("open", path);
  const absl::Cleanup unlock = [&] { close(old_file); };
  struct stat facts {};
  if (absl::Status status = CheckForAdding(old_file, path, facts); !status.ok()) return status;

  std::string draft = path + ".XXXXXX";
  const int file = mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return FileError("create a file beside", path);
  absl::Status status =
      CopyFile(old_file, facts, file) ? WriteKey(file, path, key) : FileError("copy", path);
  close(file);
  if (status.ok() && rename(draft.c_str(), path.c_str()) != 0) status = FileError("replace", path);
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

std::optional<int> ParseWithFile(apps::CommandLine& line, std::span<char* const> arguments,
                                 std::string& path) {
  line.AcceptOperands([&](std::string_view word) {
    return path.empty() ? apps::Into(path)(word) : absl::InvalidArgumentError("give only one file");
  });
  if (const auto exit_status = line.Parse(arguments)) return exit_status;
  return path.empty() ? std::optional(line.Reject("a file is needed")) : std::nullopt;
}

int Finish() {
  return apps::Conclude(std::cout.flush() ? absl::OkStatus()
                                          : absl::DataLossError("cannot write to standard output"));
}

}  // namespace

int MakeKey(std::span<char* const> arguments) {
  apps::CommandLine line(
      "skua-info keygen", "[OPTION...] FILE",
      "Writes a random key to a new file that only its owner can read, and prints the key's id.\n"
      "Copy the file to each peer, and add key_file=FILE to every device string.",
      "  skua-info keygen cluster.key\n"
      "  skua-info keygen --add cluster.key\n");
  bool add = false;
  std::string path;
  line.AddSwitch("add",
                 "Put the key at the end of an existing file, where it is accepted\n"
                 "from peers and not yet used to connect",
                 add);
  if (const auto exit_status = ParseWithFile(line, arguments, path)) return *exit_status;

  std::signal(SIGXFSZ, SIG_IGN);  // A limit on size must not leave half a file behind.
  SecretKey key;
  if (getentropy(key.bytes.data(), key.bytes.size()) != 0) {
    return apps::Conclude(absl::ErrnoToStatus(errno, "cannot get random bytes"));
  }
  const std::string id = apps::FormatKeyId(IdOf(key));
  const absl::Status status = add ? AddToFile(path, key) : MakeFile(path, key);
  if (!status.ok()) return apps::Conclude(status);
  SyncFolderOf(path);
  std::cout << id << '\n';
  return Finish();
}

int ListKeys(std::span<char* const> arguments) {
  apps::CommandLine line(
      "skua-info keys", "[OPTION...] FILE",
      "Checks a key file, and prints the id of each key, in the file's order. The first key is\n"
      "used to connect, and all are accepted from peers.",
      "  skua-info keys cluster.key\n");
  std::string path;
  if (const auto exit_status = ParseWithFile(line, arguments, path)) return *exit_status;
  const absl::StatusOr<std::vector<SecretKey>> keys = ReadKeyFile(path, Warn);
  if (!keys.ok()) return apps::Conclude(keys.status());
  for (const SecretKey& key : *keys) std::cout << apps::FormatKeyId(IdOf(key)) << '\n';
  return Finish();
}

}  // namespace skua::info
