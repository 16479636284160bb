// One core's traffic during one step: what to send now, and what each answer means.
//
// In an open loop a message's round trip starts when it was due, even if a full window or a stalled
// generator sent it later. In a closed loop it is due when the window has room for it.

#ifndef SKUA_APPS_PERF_GENERATOR_H_
#define SKUA_APPS_PERF_GENERATOR_H_

#include <deque>
#include <span>
#include <vector>

#include "perf/monitor.h"
#include "perf/schedule.h"
#include "perf/tally.h"
#include "perf/transport.h"

namespace skua::perf {

// One of our endpoints and one responder. It lasts for the whole job.
struct Flow {
  struct Flight {
    int64_t due_ns;
    uint32_t size;
    uint32_t slot;  // Where an RMA operation lands.
    bool done = false;
    bool overdue = false;
  };

  Route control;
  Route data;
  uint32_t session = 0;
  RemoteAddress region;
  uint32_t first_sequence = 0;  // Of the first flight.
  uint32_t next_sequence = 0;
  std::deque<Flight> flights;
};

// The memory that RMA needs on each side: with verification, a slot for each operation in flight.
uint64_t SlotBytes(const Plan& plan);

class Generator {
 public:
  struct Context {
    const Plan& plan;
    Transport& transport;
    Monitor& monitor;
    std::span<Flow> flows;
    std::span<std::byte> slots;  // Of SlotBytes.
  };

  // The step's clock starts here.
  Generator(const Context& context, const Mix& mix, Schedule schedule);

  // Sends what is due. Call it between polls, until it returns false.
  bool Advance();

  void OnAnswer(const Message& message);
  void OnTransferred(Header header);
  void OnUnanswered(Header header);

  // Whether it gave up on operations that got no answer.
  bool timed_out() const { return timed_out_; }
  Tally Finish();

 private:
  int64_t ReadClock() const { return (Clock::now() - origin_).count(); }
  int64_t ArrivalTime() { return arrival_ns_ >= 0 ? arrival_ns_ : arrival_ns_ = ReadClock(); }
  std::span<std::byte> SlotOf(const Flow::Flight& flight) const;
  size_t AnswerBytes(const Flow::Flight& flight) const;

  bool IsDue(int64_t now_ns) const;
  void Issue(int64_t now_ns);
  bool Start(Flow& flow, Header header, const Flow::Flight& flight, bool more);
  void ReadBack();
  void Tick(int64_t now_ns);
  void Publish();
  void CountFrames();
  void ExpireDatagrams(int64_t now_ns);

  Flow::Flight* Find(Header header);
  void Record(const Flow::Flight& flight);
  void Check(Header header, const Flow::Flight& flight, Bytes payload);
  void Lose(Flow& flow, Flow::Flight& flight);
  void Land(Flow& flow, Flow::Flight& flight);

  Context context_;
  Schedule schedule_;
  Pattern pattern_;
  const bool open_loop_;
  const uint64_t depth_;
  const uint64_t slot_bytes_;
  std::vector<uint32_t> free_slots_;
  std::deque<Header> to_read_back_;

  Clock::time_point origin_;
  const int64_t start_ns_;
  int64_t end_ns_;
  int64_t cutoff_ns_;    // What was due and is still unsent by then stays unsent.
  int64_t tick_ns_ = 0;  // When `recent_` began.
  int64_t next_tick_ns_ = 0;
  int64_t next_expiry_ns_ = 0;
  int64_t arrival_ns_ = -1;  // Of the answers of the current poll, once known.
  int64_t last_answer_ns_ = 0;
  bool measuring_ = false;
  bool timed_out_ = false;

  size_t next_flow_ = 0;
  uint64_t in_flight_ = 0;
  Counters counters_at_start_;
  Tally recent_;
  Tally total_;
};

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_GENERATOR_H_
