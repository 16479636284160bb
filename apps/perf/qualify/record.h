// The result of a qualification: printed as it grows, and saved as one file.

#ifndef SKUA_APPS_PERF_QUALIFY_RECORD_H_
#define SKUA_APPS_PERF_QUALIFY_RECORD_H_

#include <string>
#include <utility>
#include <vector>

#include "perf/qualify/diagnosis.h"

namespace skua::perf::qualify {

// Prints what a reader needs to recognise the host and its NIC.
void PrintSide(const char* title, const Side& side);

class Record {
 public:
  // Prints its line. A check that an interrupt has cut short is left out.
  void Add(const std::string& check, Outcome outcome);

  // The worst so far.
  Verdict verdict() const;

  // What is wrong, with the cures, and the verdict.
  void PrintConclusion() const;

  std::string ToJson(const Sides& sides, const Facts& options) const;

 private:
  const char* VerdictName() const;

  std::vector<std::pair<std::string, Outcome>> outcomes_;
};

}  // namespace skua::perf::qualify

#endif  // SKUA_APPS_PERF_QUALIFY_RECORD_H_
