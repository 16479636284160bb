// A step's outcome in words.

#ifndef SKUA_APPS_PERF_SUMMARY_H_
#define SKUA_APPS_PERF_SUMMARY_H_

#include <string>

#include "perf/tally.h"

namespace skua::perf {

// A title with named rows below it, printed all at once.
class Block {
 public:
  explicit Block(const std::string& title) : text_(title + "\n") {}

  void Row(std::string name, const std::string& value);
  void Print() const;

 private:
  std::string text_;
};

// For the live line.
std::string DescribeSecond(const Tally& tally);

void PrintStep(const Plan& plan, const Step& step);

// `best` is null if no rate held.
void PrintSearchOutcome(const Plan& plan, const Step* best);

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_SUMMARY_H_
