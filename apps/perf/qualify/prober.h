// The connecting host's end of the checks that use plain datagrams, which nothing resends.
//
// A probe's size is its name, and picks its payload. A marker is an 8-byte count: once its echo is
// back, any probe that went before it and has no echo was lost, however busy either host is.

#ifndef SKUA_APPS_PERF_QUALIFY_PROBER_H_
#define SKUA_APPS_PERF_QUALIFY_PROBER_H_

#include <optional>
#include <span>
#include <vector>

#include "perf/qualify/checks.h"
#include "perf/qualify/client.h"

namespace skua::perf::qualify {

class Prober {
 public:
  explicit Prober(const Context& context);
  ~Prober();

  // Has the far host echo in that manner from now on.
  absl::Status Start(Echo manner);

  // Sends a probe of each size, and waits until each has come back or is lost.
  absl::Status Probe(std::span<const size_t> sizes);
  bool has_passed(size_t size) const { return passed_[size]; }
  uint64_t corrupt() const { return corrupt_; }

  // The round trip of one marker, sent after a pause in which the far host can fall asleep.
  // Nothing, if it was lost.
  std::optional<Clock::duration> Time(bool asleep);

 private:
  void OnDatagram(Bytes payload);
  bool SendMarker();

  const Context& context_;
  Client client_;
  const Pattern pattern_;
  std::vector<bool> passed_;
  std::optional<DatagramEndpoint> endpoint_;
  Address echoer_;
  uint64_t markers_sent_ = 0;
  uint64_t last_marker_ = 0;  // The highest that has come back.
  uint64_t corrupt_ = 0;
};

}  // namespace skua::perf::qualify

#endif  // SKUA_APPS_PERF_QUALIFY_PROBER_H_
