#include "common/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace skua::apps {
namespace {

// The GNU layout, from which the man pages and the shell's completions are made.
class HelpLayout final : public CLI::Formatter {
 public:
  explicit HelpLayout(std::string usage) : usage_(std::move(usage)) { column_width(27); }

  std::string make_help(const CLI::App* app, std::string /*name*/,
                        CLI::AppFormatMode mode) const override {
    return absl::StrCat("Usage: ", usage_, "\n\n", app->get_description(), "\n",
                        make_groups(app, mode), "\nExamples:\n", app->get_footer());
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    return (option->get_items_expected_max() == 0 ? "" : " " + option->get_type_name()) + " ";
  }

 private:
  std::string usage_;
};

}  // namespace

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

void WarnOfRepeat(std::string_view option) {
  std::fprintf(stderr, "%s: warning: %s is given more than once, and only the last one counts\n",
               program_invocation_short_name, std::string(option).c_str());
}

CommandLine::CommandLine(const std::string& program, const std::string& synopsis,
                         const std::string& purpose, const std::string& examples)
    : app_(std::make_unique<CLI::App>(purpose, program)) {
  app_->formatter(std::make_shared<HelpLayout>(program + " " + synopsis));
  app_->footer(examples);
  app_->allow_extras();
  app_->set_help_flag();  // Parse adds it, so that it is listed last.
}

CommandLine::~CommandLine() = default;

void CommandLine::Add(const std::string& name, const std::string& value_name,
                      const std::string& help, Setter set) {
  AddRepeatable(name, value_name, help, [this, name, set = std::move(set)](std::string_view text) {
    const absl::Status status = NoteUse(name);
    return status.ok() ? set(text) : status;
  });
}

absl::Status CommandLine::NoteUse(const std::string& name) {
  uses_.insert(name);
  if (uses_.count(name) != 2) return absl::OkStatus();
  if (last_wins_ && !last_wins_->contains(name)) {
    return absl::InvalidArgumentError("it is given twice; keep one");
  }
  WarnOfRepeat("--" + name);
  return absl::OkStatus();
}

void CommandLine::AddRepeatable(const std::string& name, const std::string& value_name,
                                const std::string& help, Setter set) {
  const auto take = [name, set = std::move(set)](const CLI::results_t& values) {
    const absl::Status status = set(values.front());  // CLI11 2.4 adds a marker after "{}".
    if (!status.ok()) throw CLI::ValidationError("--" + name, std::string(status.message()));
    return true;
  };
  app_->add_option("--" + name, take, help)->type_name(value_name)->trigger_on_parse();
}

void CommandLine::Add(const std::string& name, const std::string& help, const Choice& choice) {
  Add(name, absl::StrJoin(choice.names, "|"), help, [choice](std::string_view text) {
    const absl::StatusOr<size_t> index = ParseChoice(text, choice.names);
    if (index.ok()) choice.choose(*index);
    return index.status();
  });
}

void CommandLine::AddSwitch(const std::string& name, const std::string& help, bool& target) {
  app_->add_flag_callback(
      "--" + name, [&target] { target = true; }, help);
}

std::optional<int> CommandLine::Parse(std::span<char* const> arguments) {
  const std::string& program = app_->get_name();
  app_->set_help_flag("-h,--help", "Print this text");
  app_->set_version_flag("--version", program.substr(0, program.find(' ')) + " " SKUA_VERSION,
                         "Print the version");
  const absl::StatusOr<std::vector<std::string>> words = SeparateValues(arguments);
  if (!words.ok()) return Reject(std::string(words.status().message()));
  try {
    app_->parse(std::vector(words->rbegin(), words->rend()));
  } catch (const CLI::Success& request) {
    // The general help is no answer to `skua-perf laod --help`.
    const absl::Status status = TakeOperands();
    return status.ok() ? app_->exit(request) : Reject(std::string(status.message()));
  } catch (const CLI::ParseError& mistake) {
    return Reject(mistake.what());
  }
  const absl::Status status = TakeOperands();
  return status.ok() ? std::nullopt : std::optional(Reject(std::string(status.message())));
}

// CLI11 takes whatever follows an option for its value, so `--json --verify` would write a file of
// that name, and so would `--json= --verify`. It also reads on after --help.
absl::StatusOr<std::vector<std::string>> CommandLine::SeparateValues(
    std::span<char* const> arguments) const {
  std::vector<std::string> words;
  for (size_t at = 0; at < arguments.size(); ++at) {
    const std::string word = arguments[at];
    if (!word.starts_with('-')) {
      words.push_back(word);
      continue;
    }
    const std::string name = word.substr(0, word.find('='));
    const CLI::Option* option = app_->get_option_no_throw(name);
    if (option == nullptr) return absl::InvalidArgumentError("unknown option '" + name + "'");
    words.push_back(name);
    if (option->get_items_expected_max() == 0) {
      if (name != word) return absl::InvalidArgumentError(name + " takes no value");
      if (option == app_->get_help_ptr() || option == app_->get_version_ptr()) break;
    } else if (name != word) {
      words.push_back(word.substr(name.size() + 1));
    } else if (++at < arguments.size() && !std::string_view(arguments[at]).starts_with("--")) {
      words.emplace_back(arguments[at]);
    } else {
      return absl::InvalidArgumentError(name + " needs " + option->get_type_name());
    }
  }
  return words;
}

absl::Status CommandLine::TakeOperands() const {
  for (const std::string& word : app_->remaining()) {
    if (!take_operand_) return absl::InvalidArgumentError("unexpected argument '" + word + "'");
    if (absl::Status status = take_operand_(word); !status.ok()) return status;
  }
  return absl::OkStatus();
}

bool CommandLine::Has(const std::string& name) const {
  const CLI::Option* option = app_->get_option_no_throw("--" + name);
  return option != nullptr && option->count() > 0;
}

int CommandLine::Reject(std::string_view mistake) const {
  const char* program = app_->get_name().c_str();
  std::fprintf(stderr, "%s: %s\nTry '%s --help'.\n", program, std::string(mistake).c_str(),
               program);
  return kUsageExitStatus;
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
