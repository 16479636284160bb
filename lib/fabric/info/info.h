// fi_getinfo. It opens no device and starts nothing.

#ifndef SKUA_FABRIC_INFO_INFO_H_
#define SKUA_FABRIC_INFO_INFO_H_

#include <rdma/fabric.h>

#include <memory>
#include <string_view>

namespace skua::fabric {

// Wipes the keys first.
struct FreeInfo {
  void operator()(fi_info* list) const;
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

// Null gives an empty one. Throws std::bad_alloc.
Info CopyInfo(const fi_info* info);

// Replaces a string field of an fi_info.
void StoreString(char*& field, std::string_view text);

// `handle` goes into every entry: the open passive endpoint that the hints name, or null.
int GetInfo(uint32_t version, const char* node, const char* service, uint64_t flags,
            const fi_info* hints, fid_t handle, fi_info** list);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_INFO_H_
