#include "bench/pair/session.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "bench/pair/handoff.h"
#include "common/units.h"

namespace skua::bench {

void Die(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  std::_Exit(1);
}

void PrintFigures(const std::string& trial, const Figures& figures) {
  std::printf(R"({"trial": "%s")", trial.c_str());
  for (const auto& [name, value] : figures) std::printf(R"(, "%s": %.6g)", name, value);
  std::printf("}\n");
  std::fflush(stdout);
}

Session::Session(apps::CommandLine& line, std::span<char* const> arguments) {
  std::string path;
  line.Add("role", "ROLE", "client or server; both are given the same trials", apps::Into(role_));
  line.Add("meet", "FILE", "A fresh path that both are given", apps::Into(path));
  line.Add("duration", "TIME", "Of each trial, after a warm-up of a quarter of it (200ms)",
           apps::Into(duration_, apps::ParseDuration));
  line.Add("near", "TIME", "Before each trial, wait for a cache line to cross cores this fast",
           apps::Into(near_, apps::ParseDuration));
  line.Add("far", "TIME", "Or for it to take longer than this",
           apps::Into(far_, apps::ParseDuration));
  line.AcceptOperands([this](std::string_view text) {
    const size_t colon = text.find(':');
    const auto size = apps::ParseSize(text.substr(colon + 1));
    if (size.ok())
      trials_.push_back({std::string(text), std::string(text.substr(0, colon)), *size});
    return size.status();
  });
  if (const auto exit_status = line.Parse(arguments)) std::exit(*exit_status);
  if ((role_ != "client" && role_ != "server") || path.empty() || trials_.empty()) {
    std::exit(line.Reject("--role, --meet and a trial are needed"));
  }

  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0 || ftruncate(file, sizeof(Page)) != 0) Die(path + ": " + std::strerror(errno));
  void* page = mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (page == MAP_FAILED) Die(path + ": " + std::strerror(errno));
  close(file);
  page_ = static_cast<Page*>(page);
  if (page_->arrivals > 1) Die(path + " has been used before: remove it");
}

bool Session::HasTrial(std::initializer_list<std::string_view> kinds) const {
  return std::any_of(trials_.begin(), trials_.end(), [&](const Trial& trial) {
    return std::count(kinds.begin(), kinds.end(), trial.kind) > 0;
  });
}

size_t Session::largest_size() const {
  size_t largest = 1;
  for (const Trial& trial : trials_) largest = std::max(largest, trial.size);
  return largest;
}

void Session::Barrier(const std::function<void()>& progress) {
  ++page_->arrivals;
  ++barriers_;
  while (page_->arrivals < 2 * barriers_) {
    progress();
    sched_yield();
  }
}

std::string Session::Exchange(const std::string& note) {
  const int mine = is_client() ? 1 : 0;
  page_->note_sizes[mine] = note.copy(page_->notes[mine], kNoteBytes);
  Barrier();
  std::string theirs(page_->notes[1 - mine], page_->note_sizes[1 - mine]);
  Barrier();
  return theirs;
}

bool Session::AreCoresPlaced(const std::function<void()>& progress) {
  Barrier(progress);
  const std::chrono::nanoseconds handoff = TimeHandoff(page_->turn, is_client());
  if (is_client()) page_->placed = far_.count() != 0 ? handoff > far_ : handoff <= near_;
  Barrier(progress);
  return page_->placed;
}

// A hypervisor leaves a busy core where it is, and may move one that sleeps.
bool Session::AwaitPlacement(const std::function<void()>& progress) {
  constexpr int kMostNaps = 1000;
  for (int naps = 0; naps < kMostNaps; ++naps) {
    if (AreCoresPlaced(progress)) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

void Session::Run(const std::function<Figures(const Trial&)>& run,
                  const std::function<void()>& progress) {
  for (const Trial& trial : trials_) {
    if (is_client()) total() = UINT64_MAX;
    const bool watched = near_.count() != 0 || far_.count() != 0;
    const bool was_placed = watched && AwaitPlacement(progress);
    Barrier(progress);
    Figures figures = run(trial);
    Barrier(progress);
    if (watched && !(was_placed && AreCoresPlaced(progress))) figures.emplace_back("misplaced", 1);
    if (is_client()) PrintFigures(trial.name, figures);
  }
}

}  // namespace skua::bench
