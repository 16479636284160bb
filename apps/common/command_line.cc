#include "common/command_line.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace skua::apps {

Setter Into(std::string& target) {
  return [&target](std::string_view text) {
    target = text;
    return absl::OkStatus();
  };
}

absl::StatusOr<size_t> ParseChoice(std::string_view text, std::span<const char* const> names) {
  const auto found = std::find(names.begin(), names.end(), text);
  if (found != names.end()) return found - names.begin();
  return absl::InvalidArgumentError(
      absl::StrCat("'", std::string(text), "' is none of ", absl::StrJoin(names, ", ")));
}

CommandLine::CommandLine(std::string program, std::string synopsis, std::string purpose,
                         std::string examples)
    : program_(std::move(program)),
      synopsis_(std::move(synopsis)),
      purpose_(std::move(purpose)),
      examples_(std::move(examples)) {}

void CommandLine::Add(std::string name, std::string value_name, std::string help, Setter set) {
  options_.push_back({"--" + name, std::move(value_name), std::move(help), std::move(set)});
}

void CommandLine::AddSwitch(std::string name, std::string help, bool& target) {
  Add(std::move(name), "", std::move(help), [&target](std::string_view) {
    target = true;
    return absl::OkStatus();
  });
}

std::optional<int> CommandLine::Parse(std::span<char* const> arguments) {
  while (!arguments.empty()) {
    const std::string_view word = arguments.front();
    if (word == "--help" || word == "-h") {
      PrintHelp();
      return 0;
    }
    if (word == "--version") {
      std::printf("%s %s\n", program_.substr(0, program_.find(' ')).c_str(), SKUA_VERSION);
      return 0;
    }
    if (const absl::Status status = Take(arguments); !status.ok()) {
      return Reject(std::string(status.message()));
    }
  }
  return std::nullopt;
}

bool CommandLine::Has(const std::string& name) const {
  return std::any_of(options_.begin(), options_.end(), [&](const Option& option) {
    return option.given && option.name == "--" + name;
  });
}

int CommandLine::Reject(std::string_view mistake) const {
  std::fprintf(stderr, "%s: %s\nTry '%s --help'.\n", program_.c_str(), std::string(mistake).c_str(),
               program_.c_str());
  return kUsageExitStatus;
}

absl::Status CommandLine::Take(std::span<char* const>& arguments) {
  const std::string word = arguments.front();
  arguments = arguments.subspan(1);
  if (!word.starts_with('-')) {
    return take_operand_ ? take_operand_(word)
                         : absl::InvalidArgumentError("unexpected argument '" + word + "'");
  }

  const size_t equals = word.find('=');
  const std::string name = word.substr(0, equals);
  const auto option = std::find_if(options_.begin(), options_.end(),
                                   [&](const Option& known) { return known.name == name; });
  if (option == options_.end()) return absl::InvalidArgumentError("unknown option '" + name + "'");

  std::string value;
  if (equals != std::string::npos) {
    if (option->value_name.empty()) return absl::InvalidArgumentError(name + " takes no value");
    value = word.substr(equals + 1);
  } else if (!option->value_name.empty()) {
    // Otherwise `--json --verify` would write a file of that name.
    if (arguments.empty() || std::string_view(arguments.front()).starts_with("--")) {
      return absl::InvalidArgumentError(name + " needs " + option->value_name);
    }
    value = arguments.front();
    arguments = arguments.subspan(1);
  }
  option->given = true;
  const absl::Status status = option->set(value);
  return status.ok() ? status
                     : absl::InvalidArgumentError(absl::StrCat(name, ": ", status.message()));
}

void CommandLine::PrintHelp() const {
  std::printf("Usage: %s %s\n\n%s\n\nOptions:\n", program_.c_str(), synopsis_.c_str(),
              purpose_.c_str());
  constexpr int kFormColumns = 24;
  const auto print = [](const std::string& form, const std::string& help) {
    const std::string indent = "\n" + std::string(kFormColumns + 3, ' ');
    std::printf("  %-*s %s\n", kFormColumns, form.c_str(),
                absl::StrReplaceAll(help, {{"\n", indent}}).c_str());
  };
  for (const Option& option : options_) print(option.name + " " + option.value_name, option.help);
  print("--help", "Print this text");
  print("--version", "Print the version");
  std::printf("\nExamples:\n%s", examples_.c_str());
}

int RunSubcommand(const std::string& program, const std::string& purpose,
                  const std::string& examples, const std::vector<Subcommand>& commands,
                  std::span<char* const> arguments) {
  std::string listing = purpose + " Each command has its own --help.\n\nCommands:";
  std::vector<const char*> names;
  for (const Subcommand& command : commands) {
    if (!arguments.empty() && std::string_view(arguments.front()) == command.name) {
      return command.run(arguments.subspan(1));
    }
    absl::StrAppendFormat(&listing, "\n  %-10s %s", command.name, command.purpose);
    names.push_back(command.name);
  }
  CommandLine line(program, "COMMAND [OPTION...]", listing, examples);
  line.AcceptOperands([&](std::string_view word) { return ParseChoice(word, names).status(); });
  if (const auto exit_status = line.Parse(arguments)) return *exit_status;
  return line.Reject("a command is needed: " + absl::StrJoin(names, ", "));
}

}  // namespace skua::apps
