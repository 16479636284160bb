// Abseil's flat hash tables, made to survive a failed allocation.
//
// Abseil's own are corrupt once growing has thrown. These grow a little earlier than it would, by
// filling a new table, so that an insertion which throws leaves the old one as it was.

#ifndef SKUA_BASE_HASH_TABLE_H_
#define SKUA_BASE_HASH_TABLE_H_

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace skua::base {

template <typename Table>
class HashTable : private Table {
 public:
  using Key = typename Table::key_type;

  using Table::begin;
  using Table::clear;
  using Table::contains;
  using Table::empty;
  using Table::end;
  using Table::erase;
  using Table::find;
  using Table::size;

  // Of a set.
  auto insert(const Key& key) { return WithRoomFor(key).insert(key); }

  // Of a map.
  template <typename... Arguments>
  auto try_emplace(const Key& key, Arguments&&... arguments) {
    return WithRoomFor(key).try_emplace(key, std::forward<Arguments>(arguments)...);
  }
  auto& operator[](const Key& key) { return try_emplace(key).first->second; }

 private:
  // Below this load, Abseil makes room by rehashing in place.
  Table& WithRoomFor(const Key& key) {
    Table& table = *this;
    if (table.size() * 32 >= table.capacity() * 25 && !table.contains(key)) {
      Table larger(2 * table.capacity() + 1);
      larger.merge(table);
      table.swap(larger);
    }
    return table;
  }
};

template <typename Key, typename Value>
using HashMap = HashTable<absl::flat_hash_map<Key, Value>>;

template <typename Key>
using HashSet = HashTable<absl::flat_hash_set<Key>>;

}  // namespace skua::base

#endif  // SKUA_BASE_HASH_TABLE_H_
