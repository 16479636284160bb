// The listener's end of the checks that use plain datagrams. It answers one host only, and never
// with more than it got.

#ifndef SKUA_APPS_PERF_QUALIFY_ECHOER_H_
#define SKUA_APPS_PERF_QUALIFY_ECHOER_H_

#include <skua/worker.h>

#include <deque>
#include <vector>

#include "perf/qualify/request.h"

namespace skua::perf::qualify {

// False if the link has no room now. `payload` fits the endpoint.
bool SendDatagram(DatagramEndpoint& endpoint, Address peer, Bytes payload);

class Echoer {
 public:
  Echoer(Worker& worker, DatagramEndpoint endpoint);
  Echoer(const Echoer&) = delete;
  Echoer& operator=(const Echoer&) = delete;

  uint16_t port() const { return endpoint_.address().port(); }
  void Serve(Address asker, Echo manner);

  // Sends the echoes that are due.
  void AfterPoll();

  // Sleeps, if that is its manner and it owes nothing.
  void Rest();

 private:
  struct Owed {
    Clock::time_point due;
    Address peer;
    std::vector<std::byte> payload;
  };

  Worker& worker_;
  DatagramEndpoint endpoint_;
  Address asker_;
  Echo manner_ = Echo::kAtOnce;
  std::deque<Owed> owed_;
};

}  // namespace skua::perf::qualify

#endif  // SKUA_APPS_PERF_QUALIFY_ECHOER_H_
