#include "fabric/info/open_objects.h"

#include <algorithm>
#include <utility>

#include "fabric/info/settings.h"
#include "fabric/old_names.h"
#include "os/process_local.h"

namespace skua::fabric {

int RegionModeOf(int mr_mode) { return mr_mode & (kMrBasic | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY); }

OpenObjects& OpenObjects::Get() {
  static constinit os::ProcessLocal<OpenObjects> objects;
  return objects.Get();
}

void OpenObjects::AddFabric(fid_fabric& fabric, std::string name) {
  const std::lock_guard lock(mutex_);
  Add({.fabric = &fabric, .fabric_name = std::move(name)});
}

void OpenObjects::AddDomain(fid_domain& domain, fid_fabric& fabric, const fi_info& info) {
  const char* const name = info.domain_attr->name;
  OpenObject object{.fabric = &fabric,
                    .domain = &domain,
                    .domain_name = name != nullptr ? name : ChooseDevice().value_or(""),
                    .region_mode = RegionModeOf(info.domain_attr->mr_mode),
                    .format = info.addr_format};
  const std::lock_guard lock(mutex_);
  if (const Entry* const parent = Find(&fabric)) object.fabric_name = parent->object.fabric_name;
  Add(std::move(object));
}

void OpenObjects::Add(OpenObject object) {
  Entry added{std::move(object)};
  std::erase_if(entries_, [&](const Entry& old) { return old.handle() == added.handle(); });
  entries_.push_back(std::move(added));
}

void OpenObjects::Remove(const void* handle) {
  const std::lock_guard lock(mutex_);
  if (Entry* const entry = Find(handle)) entry->is_open = false;
  std::erase_if(entries_,
                [](const Entry& entry) { return !entry.is_open && !entry.object.was_offered; });
}

OpenObjects::Entry* OpenObjects::Find(const void* handle) {
  const auto found = std::ranges::find(entries_, handle, &Entry::handle);
  return found != entries_.end() ? &*found : nullptr;
}

// A handle that has closed restricts nothing, if it came with an old offer. Otherwise its address
// may be that of another provider's object by now.
std::optional<OpenObject> OpenObjects::NamedBy(const fi_fabric_attr& fabric,
                                               const fi_domain_attr& domain) {
  OpenObject named;
  const std::lock_guard lock(mutex_);
  for (const void* const handle :
       std::initializer_list<const void*>{fabric.fabric, domain.domain}) {
    if (handle == nullptr) continue;
    const Entry* const entry = Find(handle);
    if (entry == nullptr || (!entry->is_open && !IsOldOffer(fabric))) return std::nullopt;
    if (!entry->is_open) continue;
    const OpenObject& object = entry->object;
    if (handle == domain.domain ? object.domain == nullptr : object.domain != nullptr) continue;
    if (named.fabric != nullptr && named.fabric != object.fabric) return std::nullopt;
    named = object;
  }
  return named;
}

void OpenObjects::Refer(fi_info& offer) {
  fi_fabric_attr& fabric = *offer.fabric_attr;
  fi_domain_attr& domain = *offer.domain_attr;
  const std::lock_guard lock(mutex_);
  const auto is_in_fabric = [&](const Entry& entry) {
    return entry.is_open && entry.object.fabric_name == fabric.name &&
           (fabric.fabric == nullptr || fabric.fabric == entry.object.fabric);
  };
  const auto is_domain = [&](const Entry& entry) {
    const OpenObject& object = entry.object;
    return is_in_fabric(entry) && object.domain != nullptr && object.domain_name == domain.name &&
           object.format == offer.addr_format && object.region_mode == RegionModeOf(domain.mr_mode);
  };
  if (domain.domain == nullptr) {
    auto found = std::ranges::find_if(entries_, is_domain);
    if (found == entries_.end()) found = std::ranges::find_if(entries_, is_in_fabric);
    if (found == entries_.end()) return;
    fabric.fabric = found->object.fabric;
    domain.domain = found->object.domain;  // A fabric comes before its domains.
  }
  for (Entry& entry : entries_) {
    entry.object.was_offered |= entry.handle() == fabric.fabric || entry.handle() == domain.domain;
  }
}

}  // namespace skua::fabric
