// What the two processes of a benchmark have in common: a list of trials, and a page of shared
// memory through which they meet. The link under test carries nothing but the measured traffic.

#ifndef SKUA_BENCH_PAIR_SESSION_H_
#define SKUA_BENCH_PAIR_SESSION_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/command_line.h"

namespace skua::bench {

// Prints the message and exits. A benchmark has nothing to unwind.
[[noreturn]] void Die(const std::string& message);

// Given as KIND:SIZE, such as latency:64.
struct Trial {
  std::string name;
  std::string kind;
  size_t size = 0;
};

// A value, by its name in the output.
using Figures = std::vector<std::pair<const char*, double>>;

// As a line of JSON, which bench/compare reads.
void PrintFigures(const std::string& trial, const Figures& figures);

class Session {
 public:
  // Adds the common options to `line` and parses. Exits on a mistake or after --help.
  Session(apps::CommandLine& line, std::span<char* const> arguments);

  bool is_client() const { return role_ == "client"; }
  const std::vector<Trial>& trials() const { return trials_; }
  bool HasTrial(std::initializer_list<std::string_view> kinds) const;
  size_t largest_size() const;
  std::chrono::nanoseconds duration() const { return duration_; }

  // Returns when both sides have called it, and calls `progress` meanwhile.
  void Barrier(const std::function<void()>& progress = [] {});

  // Gives the other side's note in return for ours.
  std::string Exchange(const std::string& note);

  // The number of messages in the current trial: UINT64_MAX until the client has decided.
  std::atomic<uint64_t>& total() { return page_->total; }

  // Runs each trial between barriers. The client prints its figures as a line of JSON.
  void Run(const std::function<Figures(const Trial&)>& run, const std::function<void()>& progress);

 private:
  static constexpr size_t kNoteBytes = size_t{1} << 20U;

  // Starts as zeros.
  struct Page {
    alignas(64) std::atomic<uint64_t> total;
    alignas(64) std::atomic<uint64_t> arrivals;
    alignas(64) std::atomic<uint32_t> turn;
    alignas(64) std::atomic<bool> placed;
    size_t note_sizes[2];
    char notes[2][kNoteBytes];
  };

  bool AreCoresPlaced(const std::function<void()>& progress);
  bool AwaitPlacement(const std::function<void()>& progress);

  std::string role_;
  std::vector<Trial> trials_;
  std::chrono::nanoseconds duration_ = std::chrono::milliseconds(200);
  std::chrono::nanoseconds near_{};
  std::chrono::nanoseconds far_{};
  Page* page_ = nullptr;
  uint64_t barriers_ = 0;
};

}  // namespace skua::bench

#endif  // SKUA_BENCH_PAIR_SESSION_H_
