// The options of one program or subcommand, with --help and --version. CLI11 parses them and lays
// out the help. It is slow to compile, so only this header's source file includes it.
//
//   CommandLine line("skua-perf serve", "[OPTION...]", "Answers load.", "  skua-perf serve ...\n");
//   line.Add("depth", "N", "Operations in flight", Into(depth, ParseCount));
//   if (const auto exit_status = line.Parse(arguments)) return *exit_status;

#ifndef SKUA_APPS_COMMON_COMMAND_LINE_H_
#define SKUA_APPS_COMMON_COMMAND_LINE_H_

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace skua::apps {

inline constexpr int kUsageExitStatus = 2;

// Takes an option's text, or says what is wrong with it.
using Setter = std::function<absl::Status(std::string_view)>;

Setter Into(std::string& target);

// `parse` turns text into an absl::StatusOr.
template <typename Target, typename Parse>
Setter Into(Target& target, Parse parse) {
  return [&target, parse](std::string_view text) {
    auto value = parse(text);
    if (!value.ok()) return value.status();
    target = *std::move(value);
    return absl::OkStatus();
  };
}

// The place of `text` among `names`.
absl::StatusOr<size_t> ParseChoice(std::string_view text, std::span<const char* const> names);

struct Choice {
  std::span<const char* const> names;
  std::function<void(size_t)> choose;
};

// `names` are those of the enumeration's values, in order, and outlive the choice.
template <typename Enum, size_t kCount>
Choice OneOf(Enum& target, const std::array<const char*, kCount>& names) {
  return {names, [&target](size_t index) { target = static_cast<Enum>(index); }};
}

// Says that the last use of `option` has replaced the others. It quotes no value, which may be
// secret.
void WarnOfRepeat(std::string_view option);

class CommandLine {
 public:
  CommandLine(const std::string& program, const std::string& synopsis, const std::string& purpose,
              const std::string& examples);
  ~CommandLine();

  // --NAME VALUE or --NAME=VALUE. Targets must outlive Parse.
  void Add(const std::string& name, const std::string& value_name, const std::string& help,
           Setter set);
  void Add(const std::string& name, const std::string& help, const Choice& choice);
  void AddSwitch(const std::string& name, const std::string& help, bool& target);

  // An option whose uses add up, or whose setter judges a repeat itself.
  void AddRepeatable(const std::string& name, const std::string& value_name,
                     const std::string& help, Setter set);

  // Makes a second value for any other option a mistake. For those in `last_wins`, which scripts
  // may rely on overriding, it is a warning, as it is for all without this call.
  void RefuseRepeats(std::set<std::string> last_wins = {}) { last_wins_ = std::move(last_wins); }

  // Takes each word that is no option. Without this, such a word is an error.
  void AcceptOperands(Setter take) { take_operand_ = std::move(take); }

  // `arguments` follow the program or subcommand name. Gives the status to exit with, if there is
  // nothing more to do: help or the version was printed, or a mistake was.
  std::optional<int> Parse(std::span<char* const> arguments);

  // Whether Parse met --NAME.
  bool Has(const std::string& name) const;

  // Prints a mistake that Parse could not see, and gives the status to exit with.
  int Reject(std::string_view mistake) const;

 private:
  absl::StatusOr<std::vector<std::string>> SeparateValues(std::span<char* const> arguments) const;
  absl::Status TakeOperands() const;
  absl::Status NoteUse(const std::string& name);

  std::unique_ptr<CLI::App> app_;
  Setter take_operand_;
  std::optional<std::set<std::string>> last_wins_;
  std::multiset<std::string> uses_;
};

struct Subcommand {
  const char* name;
  const char* purpose;
  std::function<int(std::span<char* const> arguments)> run;
};

// The main function of a program that has subcommands. `arguments` follow the program's name.
int RunSubcommand(const std::string& program, const std::string& purpose,
                  const std::string& examples, const std::vector<Subcommand>& commands,
                  std::span<char* const> arguments);

}  // namespace skua::apps

#endif  // SKUA_APPS_COMMON_COMMAND_LINE_H_
