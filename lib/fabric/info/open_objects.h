// The fabrics and domains that this process has open, which hints may name and offers refer to.
//
// A handle in hints may be another provider's, or may have closed, so it is looked up and never
// followed. Any thread may call.

#ifndef SKUA_FABRIC_INFO_OPEN_OBJECTS_H_
#define SKUA_FABRIC_INFO_OPEN_OBJECTS_H_

#include <rdma/fi_domain.h>

#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace skua::fabric {

// A fabric, or a domain in it.
struct OpenObject {
  fid_fabric* fabric = nullptr;
  fid_domain* domain = nullptr;
  std::string fabric_name;

  // What a domain was opened with, and so holds for all that is opened on it.
  std::string domain_name;
  int region_mode = 0;
  uint32_t format = FI_FORMAT_UNSPEC;

  // Then it may be in hints that were copied from the offer, with the program unaware of it. It is
  // remembered when it closes, until its address is used again.
  bool was_offered = false;
};

class OpenObjects {
 public:
  static OpenObjects& Get();

  void AddFabric(fid_fabric& fabric, std::string name);
  void AddDomain(fid_domain& domain, fid_fabric& fabric, const fi_info& info);
  void Remove(const void* handle);

  // The object that the hints' handles restrict offers to, which is empty if they have none.
  // Nothing if no offer of Skua's can meet them.
  std::optional<OpenObject> NamedBy(const fi_fabric_attr& fabric, const fi_domain_attr& domain);

  // Fills the handles that an offer lacks, with the oldest fabric and domain that it describes.
  void Refer(fi_info& offer);

 private:
  struct Entry {
    const void* handle() const {
      return object.domain != nullptr ? static_cast<const void*>(object.domain) : object.fabric;
    }

    OpenObject object;
    bool is_open = true;
  };

  // These need the mutex.
  void Add(OpenObject object);
  Entry* Find(const void* handle);

  std::mutex mutex_;
  std::vector<Entry> entries_;  // The oldest first.
};

// Whether hints were copied from an offer: only libfabric fills in the version.
inline bool IsOldOffer(const fi_fabric_attr& hints) { return hints.api_version != 0; }

// The bits of an mr_mode that change what a region's address and key are.
int RegionModeOf(int mr_mode);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_INFO_OPEN_OBJECTS_H_
