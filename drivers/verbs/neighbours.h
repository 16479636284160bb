// Finds the queue pair behind an address, much as ARP finds a MAC address.
//
// The first frame for an address waits while a question goes to that address through the kernel.
// Both ends learn from it. A peer that restarts has a new queue pair, and its old one is silent; so
// the question is repeated whenever frames have gone unanswered for a while, and meanwhile they
// keep going to the last known place. An address handle holds the traffic class, so there is
// one for each pair of GIDs and DSCP in use, which all peers behind that port share.

#ifndef SKUA_VERBS_NEIGHBOURS_H_
#define SKUA_VERBS_NEIGHBOURS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "link/link.h"
#include "verbs/device.h"
#include "verbs/ports.h"
#include "verbs/send_queue.h"

namespace skua::verbs {

class Neighbours {
 public:
  Neighbours(const Device& device, uint32_t queue_pair, Ports& ports, SendQueue& queue,
             base::HostCache& hosts, link::TroubleQueue& troubles)
      : device_(device),
        queue_pair_(queue_pair),
        ports_(ports),
        queue_(queue),
        hosts_(hosts),
        troubles_(troubles) {}

  // Adds the frame to the send queue, keeps it until the way is known, or drops it.
  void Send(base::Time now, const link::Outgoing& frame);

  // Returns the own host that the source last exchanged a notice with, if any.
  Address NoteArrival(Address source, uint32_t queue_pair);
  void NoteNotice(base::Time now, const Heard& heard);

  // Asks again for the frames that wait, and drops those that have waited too long.
  void Retry(base::Time now);
  bool has_waiting() const { return !waiting_.empty(); }

  // After the local port has changed: handles are made anew, and peers are told as they are used.
  void ForgetPaths();

 private:
  struct Neighbour {
    base::IpHost host;
    std::optional<Location> location;
    Address noticed_at;   // The own host of the last notice, whose GID the paths leave from.
    Address routed_from;  // The own host for frames that name none, once it is needed.

    // The last frame's source host and port, and what they came to in that epoch of the ports.
    Address wanted_source;
    uint64_t epoch = 0;
    Address source;
    Envelope envelope;

    Path path;
    std::vector<std::pair<link::Mark, Path>> marked_paths;  // Empty unless `path` is made.
    base::Time unanswered_since = base::kNever;
    base::Time next_question;
    uint32_t waiting = 0;
    bool used = false;  // Since the last sweep.
  };

  struct Waiting {
    link::Outgoing frame;
    base::Time since;
  };

  Neighbour* Find(Address address);
  Neighbour* FindOrAdd(base::Time now, Address address);
  void Sweep();

  // Sets `source` and `envelope` for this frame. False if the link has no host to send it from.
  bool HasSource(const link::Outgoing& frame, Neighbour& neighbour) {
    return (frame.source_host.WithPort(frame.source_port) == neighbour.wanted_source &&
            ports_.epoch() == neighbour.epoch) ||
           ChooseSource(frame, neighbour);
  }
  bool ChooseSource(const link::Outgoing& frame, Neighbour& neighbour);

  // These three need that done.
  void Ask(base::Time now, const link::Outgoing& frame, Neighbour& neighbour);
  void Keep(base::Time now, const link::Outgoing& frame, Neighbour& neighbour);
  void Add(const link::Outgoing& frame, Neighbour& neighbour);

  void Refuse(const link::Outgoing& frame, link::Trouble::Kind kind);
  bool MakePath(Neighbour& neighbour);
  link::Trouble::Kind WhyNoPath(const Location& remote, Address own_host) const;
  const Path& MarkedPath(Neighbour& neighbour, link::Mark mark);
  std::shared_ptr<ibv_ah> HandleFor(const Neighbour& neighbour, link::Mark mark);
  void RetirePaths(Neighbour& neighbour);

  const Device& device_;
  const uint32_t queue_pair_;
  Ports& ports_;
  SendQueue& queue_;
  base::HostCache& hosts_;
  link::TroubleQueue& troubles_;

  std::unordered_map<uint64_t, Neighbour> table_;
  Address last_address_;
  Neighbour* last_ = nullptr;
  base::Time next_sweep_;
  // By GID, LID, DSCP and the index of the own GID.
  std::map<std::tuple<std::array<uint8_t, 16>, uint16_t, uint32_t, uint32_t>, std::weak_ptr<ibv_ah>>
      handles_;
  std::vector<Waiting> waiting_;
};

}  // namespace skua::verbs

#endif  // SKUA_VERBS_NEIGHBOURS_H_
