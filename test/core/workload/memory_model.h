// Random reads, writes and atomics, against a copy of the memory that they should produce.
//
// Each initiator has a region to itself at each target, and its operations are applied to the copy
// as they are started: that is the promised order. Where the promise has an exception, for long
// transfers, the model asks for a fence. All initiators also increment one shared word.

#ifndef SKUA_CORE_WORKLOAD_MEMORY_MODEL_H_
#define SKUA_CORE_WORKLOAD_MEMORY_MODEL_H_

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "core/workload/world.h"

namespace skua::test {

class MemoryModel {
 public:
  explicit MemoryModel(World& world);

  void Access(Node& from);
  void Trespass(Node& from);
  void Increment(Node& from);
  void Revoke(Node& node);
  void OnExit(Node& node);

  void Check();

 private:
  enum class Kind : uint8_t { kWrite, kRead, kAtomic };

  struct Step {
    Attempt* attempt = nullptr;
    Kind kind = Kind::kWrite;
    size_t offset = 0;
    size_t size = 0;
    std::optional<Content> fetches;
    Error expected = Error::kNone;
    std::optional<uint64_t> data;
  };

  struct Area {
    Node* owner = nullptr;
    Window* window = nullptr;
    Content copy;
    std::optional<Content> at_close;
    std::vector<Step> steps;
    std::optional<std::pair<uint32_t, Priority>> stream;  // Of all that need their order.
  };

  // A null `from` gives the shared word.
  Area& AreaOf(Node* from, Node& to);
  static void AddFences(const Area& area, const Step& step, How& how);
  void StartWrite(Node& from, Area& area, Step& step, How how);
  void StartAtomic(Node& from, Area& area, Step& step, const How& how);
  static void Close(Area& area);
  void CheckPrivate(const Area& area);
  void CheckShared(const Area& area);
  void CheckEnd(const Area& area, const Step& step);

  World& world_;
  std::deque<Area> areas_;
  std::map<std::pair<size_t, size_t>, Area*> current_;
  std::vector<unsigned> data_reports_;  // By the data of a write.
};

}  // namespace skua::test

#endif  // SKUA_CORE_WORKLOAD_MEMORY_MODEL_H_
