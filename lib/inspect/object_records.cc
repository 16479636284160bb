#include "inspect/object_records.h"

#include <cstring>
#include <mutex>
#include <set>
#include <string>

#include "absl/strings/ascii.h"
#include "os/process_local.h"

namespace skua::inspect {
namespace {

struct KeptTexts {
  std::mutex mutex;
  std::set<std::string> texts;
};

constinit os::ProcessLocal<KeptTexts> kept_texts;

template <size_t Size>
void PutText(std::array<char, Size>& field, std::string_view text) {
  text.copy(field.data(), Size - 1);
}

template <size_t Size>
std::string TextOf(const std::array<char, Size>& field) {
  return {field.data(), strnlen(field.data(), Size)};
}

// It becomes part of a metric's name.
std::string AsIdentifier(std::string text) {
  for (char& each : text) each = absl::ascii_isalnum(each) ? each : '_';
  return text;
}

std::string AsOneLine(std::string text) {
  for (char& each : text) each = absl::ascii_iscntrl(each) || each == '\\' ? ' ' : each;
  return text;
}

}  // namespace

std::vector<ObjectRecord> RecordsOf(const std::vector<ObjectReport>& objects) {
  std::vector<ObjectRecord> records;
  for (uint32_t index = 0; index < objects.size(); ++index) {
    for (const Reading& reading : objects[index].readings) {
      if (records.size() == kMaxObjectRecords) return records;
      ObjectRecord& record = records.emplace_back(
          ObjectRecord{.value = reading.value, .cumulative = reading.cumulative, .index = index});
      PutText(record.kind, objects[index].kind);
      PutText(record.object, objects[index].name);
      PutText(record.name, reading.name);
      PutText(record.meaning, reading.meaning);
    }
  }
  return records;
}

std::vector<ObjectReport> ObjectsOf(std::span<const ObjectRecord> records) {
  std::vector<ObjectReport> objects;
  KeptTexts& kept = kept_texts.Get();
  const std::lock_guard lock(kept.mutex);
  for (const ObjectRecord* last = nullptr; const ObjectRecord& record : records) {
    if (last == nullptr || last->index != record.index) {
      objects.push_back({AsIdentifier(TextOf(record.kind)), TextOf(record.object)});
    }
    last = &record;
    objects.back().readings.push_back({*kept.texts.insert(AsIdentifier(TextOf(record.name))).first,
                                       *kept.texts.insert(AsOneLine(TextOf(record.meaning))).first,
                                       record.value, record.cumulative != 0});
  }
  return objects;
}

}  // namespace skua::inspect
