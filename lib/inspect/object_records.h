// The program's own objects, as plain records that can cross to another process, and back.

#ifndef SKUA_INSPECT_OBJECT_RECORDS_H_
#define SKUA_INSPECT_OBJECT_RECORDS_H_

#include <skua/inspect.h>

#include <span>
#include <vector>

#include "inspect/status_file.h"

namespace skua::inspect {

std::vector<ObjectRecord> RecordsOf(const std::vector<ObjectReport>& objects);

// The texts of the readings are kept for the life of this process, each once.
std::vector<ObjectReport> ObjectsOf(std::span<const ObjectRecord> records);

}  // namespace skua::inspect

#endif  // SKUA_INSPECT_OBJECT_RECORDS_H_
