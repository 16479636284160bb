// The parts of one engine, which find each other here. Private to this layer.

#ifndef SKUA_MESSAGE_SHARED_H_
#define SKUA_MESSAGE_SHARED_H_

#include <skua/log.h>

#include <exception>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "base/counters.h"
#include "message/device.h"
#include "message/engine.h"
#include "message/granter.h"
#include "message/ledger.h"
#include "message/receiver.h"
#include "message/remote_access.h"
#include "message/sender.h"
#include "message/throttle.h"
#include "message/transfers.h"
#include "message/unexpected_store.h"
#include "packet/context.h"

namespace skua::message {

struct Attachment {
  Attachment(std::unique_ptr<link::Link> link, base::Counters& counters, Sender& sender)
      : device(std::move(link), counters),
        granter(sender, device.link().properties().receive_capacity_bytes) {}

  Device device;
  Granter granter;
};

struct Shared {
  Shared(const EngineOptions& options, const link::Environment& environment, Signals& for_caller)
      : counters(environment.counters),
        log(environment.log),
        signals(for_caller),
        unexpected(options.settings),
        packets{options.settings, counters, base::SecretStream(options.secret),
                options.first_sequence} {}

  const Settings& settings() const { return packets.settings; }

  // Asks the caller to transmit. A poll does so by itself at its end.
  void Urge() { signals.urgent = !running; }

  // Runs the user's code. An exception must not unwind a frame that has been half taken.
  template <typename Callback, typename... Arguments>
  void Call(const Callback& callback, const Arguments&... arguments) {
    try {
      callback(arguments...);
    } catch (...) {
      if (!signals.thrown) signals.thrown = std::current_exception();
    }
  }

  // Does work that cannot be undone, and stops the engine for good if memory runs out meanwhile.
  template <typename Work>
  void FinishOrStop(Work work) {
    try {
      work();
    } catch (const std::bad_alloc&) {
      if (running && !signals.stopped) throw;  // To the poll, which must not go on either.
      Stop();
    }
  }

  // Call while handling std::bad_alloc. To go on from a frame that was half taken or half built
  // could deliver a message twice, or damaged.
  [[gnu::cold]] void Stop() {
    if (std::exchange(signals.stopped, true)) return;
    running = true;
    signals.urgent = false;
    signals.thrown = std::current_exception();
    Call(log, LogLevel::kError, "out of memory: this worker has stopped, and can only be closed");
  }

  base::Counters& counters;
  const LogHook& log;
  Signals& signals;
  bool running = false;
  unsigned polls_without_timers = 0;
  size_t gather_turn = 0;
  base::Time now;  // Of the last poll or transmission.

  base::SizeClassPool copies;  // Injected payloads, bundles, long vectors and fetched values.
  UnexpectedStore unexpected;
  NoticePool notices;
  base::IndexedPool<Posted> posted;
  base::List<Counter> due_counters;

  Ledger ledger{*this};
  Sender sender{*this};
  Receiver receiver{*this};
  Transfers transfers{*this};
  Throttle throttle{*this};
  RemoteAccess remote_access{*this};

  std::vector<std::unique_ptr<Attachment>> devices;
  packet::Context packets;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_SHARED_H_
