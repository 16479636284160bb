// The options of one program or subcommand, with --help and --version.
//
//   CommandLine line("skua-perf serve", "[OPTION...]", "Answers load.", "  skua-perf serve ...\n");
//   line.Add("depth", "N", "Operations in flight", Into(depth, ParseCount));
//   if (const auto exit_status = line.Parse(arguments)) return *exit_status;

#ifndef SKUA_APPS_COMMON_COMMAND_LINE_H_
#define SKUA_APPS_COMMON_COMMAND_LINE_H_

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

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

// `names` are those of the enumeration's values, in order, and outlive the setter.
template <typename Enum, size_t kCount>
Setter OneOf(Enum& target, const std::array<const char*, kCount>& names) {
  return [&target, &names](std::string_view text) {
    const absl::StatusOr<size_t> choice = ParseChoice(text, names);
    if (choice.ok()) target = static_cast<Enum>(*choice);
    return choice.status();
  };
}

class CommandLine {
 public:
  CommandLine(std::string program, std::string synopsis, std::string purpose, std::string examples);

  // --NAME VALUE or --NAME=VALUE. Targets must outlive Parse.
  void Add(std::string name, std::string value_name, std::string help, Setter set);
  void AddSwitch(std::string name, std::string help, bool& target);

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
  struct Option {
    std::string name;
    std::string value_name;  // Empty for a switch.
    std::string help;
    Setter set;
    bool given = false;
  };

  // Consumes one option, with its value, or one operand.
  absl::Status Take(std::span<char* const>& arguments);
  void PrintHelp() const;

  std::string program_;
  std::string synopsis_;
  std::string purpose_;
  std::string examples_;
  std::vector<Option> options_;
  Setter take_operand_;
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
