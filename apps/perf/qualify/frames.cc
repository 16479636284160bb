// The MTU of the path, and a frame of every size up to it, there and back.

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/interrupt.h"
#include "perf/frame_sizes.h"
#include "perf/qualify/prober.h"

namespace skua::perf::qualify {
namespace {

// So many that no loss which Skua could work with passes for a size that cannot get through.
constexpr int kTries = 20;

// They fit the smallest receive buffer of a socket.
constexpr size_t kProbesAtOnce = 8;

// A connection starts with payloads of the first size, and can split them down to the second.
constexpr size_t kUsualPayloadBytes = 1200;
constexpr size_t kLeastPayloadBytes = 548;

// Leaves those of `sizes` that never passed.
absl::Status ProbeAll(Prober& prober, std::vector<size_t>& sizes) {
  for (int tries = 0; tries < kTries && !sizes.empty() && !apps::IsInterrupted(); ++tries) {
    for (std::span<const size_t> left = sizes; !left.empty();) {
      const size_t count = std::min(left.size(), kProbesAtOnce);
      if (absl::Status status = prober.Probe(left.first(count)); !status.ok()) return status;
      left = left.subspan(count);
    }
    std::erase_if(sizes, [&](size_t size) { return prober.has_passed(size); });
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> FindLargestPayload(Prober& prober, size_t limit) {
  size_t passes = 0;
  size_t fails = limit + 1;
  for (size_t size = limit; passes + 1 < fails; size = std::midpoint(passes, fails)) {
    std::vector<size_t> missing = {size};
    if (absl::Status status = ProbeAll(prober, missing); !status.ok()) return status;
    (missing.empty() ? passes : fails) = size;
  }
  return passes;
}

void JudgeMtu(uint64_t near, uint64_t far, uint64_t path, uint64_t headers, Outcome& outcome) {
  using absl::StrCat;
  if (path < kLeastPayloadBytes + headers) {
    outcome.Fail(StrCat("the path carries packets of only ", path, " bytes"),
                 StrCat("raise the MTU of each hop to ", kLeastPayloadBytes + headers, " or more"));
  } else if (path < kUsualPayloadBytes + headers) {
    outcome.Warn(StrCat("the path carries packets of only ", path,
                        " bytes, so Skua splits its own, which is slow"),
                 StrCat("raise the MTU of each hop to ", kUsualPayloadBytes + headers, " or more"));
  } else if (path < std::min(near, far)) {
    outcome.Warn(StrCat("both hosts have an MTU of ", std::min(near, far),
                        " or more, but the path drops packets over ", path, " bytes"),
                 StrCat("raise the MTU of each switch and router between them, or add mtu=", path,
                        " to both device strings"));
  }
  if (near != far) {
    outcome.Warn(StrCat("the MTU is ", near, " on the near host and ", far, " on the far one"),
                 "give both the same MTU; the smaller one limits bandwidth");
  }
}

}  // namespace

Outcome CheckFrames(const Context& context) {
  const uint64_t near_mtu = context.recorder.side().mtu;
  const uint64_t headers = IpAndUdpBytes(context.server.is_ipv6());
  Prober prober(context);
  absl::Status status = prober.Start(Echo::kAtOnce);
  const absl::StatusOr<size_t> largest =
      status.ok() ? FindLargestPayload(prober, std::min(near_mtu, context.far->mtu) - headers)
                  : status;
  if (!largest.ok()) return Outcome::Failed(largest.status());
  std::vector<size_t> missing(*largest);
  std::iota(missing.begin(), missing.end(), 1);
  if (status = ProbeAll(prober, missing); !status.ok()) return Outcome::Failed(status);

  const size_t path_mtu = *largest + headers;
  const size_t passed = *largest - missing.size();
  Outcome outcome = {
      .summary = absl::StrCat("path MTU ", path_mtu, "; ", passed, " of ", *largest,
                              " sizes of datagram passed, ", prober.corrupt(), " damaged"),
      .figures = {{"path_mtu", path_mtu}, {"sizes", passed}, {"damaged", prober.corrupt()}}};
  JudgeMtu(near_mtu, context.far->mtu, path_mtu, headers, outcome);
  if (!missing.empty()) {
    missing.resize(std::min<size_t>(missing.size(), 8));
    outcome.Fail("datagrams of some sizes never pass, such as " + absl::StrJoin(missing, ", "),
                 "look for a filter on the path, and try udp_checksum=0 on a NIC; else report it "
                 "with this file");
  }
  if (prober.corrupt() > 0) {
    outcome.Fail("frames arrive damaged",
                 "check the cables, optics and switches on the path; Skua's CRC protects messages, "
                 "but not plain datagrams");
  }
  return outcome;
}

}  // namespace skua::perf::qualify
