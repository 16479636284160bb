#include "fabric/info/nic.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "fabric/object.h"

namespace skua::fabric {
namespace {

// Every part is a block from malloc: ofi_rxm and ofi_rxd make such a copy, and leave it our calls.
// Any of the three attribute structures may be missing from one that was not finished.
int CloseNic(fid_t handle) {
  auto* const nic = reinterpret_cast<fid_nic*>(handle);
  if (const fi_device_attr* const device = nic->device_attr) {
    for (char* const text : {device->name, device->device_id, device->device_version,
                             device->vendor_id, device->driver, device->firmware}) {
      std::free(text);
    }
  }
  if (const fi_link_attr* const link = nic->link_attr) {
    std::free(link->address);
    std::free(link->network_type);
  }
  std::free(nic->device_attr);
  std::free(nic->bus_attr);
  std::free(nic->link_attr);
  std::free(nic);
  return 0;
}

NicFacts FactsOf(const fid_nic& nic) {
  const auto text = [](const char* field) { return field != nullptr ? field : ""; };
  const fi_device_attr& device = *nic.device_attr;
  const fi_link_attr& link = *nic.link_attr;
  const bool is_pci = nic.bus_attr->bus_type == FI_BUS_PCI;
  return {.name = text(device.name),
          .device_id = text(device.device_id),
          .device_version = text(device.device_version),
          .vendor_id = text(device.vendor_id),
          .driver = text(device.driver),
          .firmware = text(device.firmware),
          .pci = is_pci ? std::optional(nic.bus_attr->attr.pci) : std::nullopt,
          .address = text(link.address),
          .mtu = link.mtu,
          .bits_per_second = link.speed,
          .state = link.state,
          .network_type = text(link.network_type)};
}

int ControlNic(fid_t handle, int command, void* argument) noexcept try {
  if (command != FI_DUP) return -FI_ENOSYS;
  fid_nic*& copy = *static_cast<fid_nic**>(argument);
  copy = nullptr;  // It points to the original, which fi_dupinfo would close after a failure.
  copy = MakeNic(FactsOf(*reinterpret_cast<const fid_nic*>(handle)));
  return 0;
} catch (const std::bad_alloc&) {
  return -FI_ENOMEM;
}

// Appends what is known, for fi_tostr.
int PrintNic(const fid* handle, char* buffer, size_t size) noexcept try {
  const NicFacts nic = FactsOf(*reinterpret_cast<const fid_nic*>(handle));
  const auto number = [](size_t value) { return value != 0 ? std::to_string(value) : ""; };
  const char* const state = nic.state == FI_LINK_UP ? "FI_LINK_UP" : "FI_LINK_DOWN";
  std::string text = "    nic:\n";
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, std::string>>{
           {"name", nic.name},
           {"device_id", nic.device_id},
           {"device_version", nic.device_version},
           {"vendor_id", nic.vendor_id},
           {"driver", nic.driver},
           {"firmware", nic.firmware},
           {"pci", nic.pci ? FormatPciAddress(*nic.pci) : ""},
           {"address", nic.address},
           {"mtu", number(nic.mtu)},
           {"speed", number(nic.bits_per_second)},
           {"state", nic.state != FI_LINK_UNKNOWN ? state : ""},
           {"network_type", nic.network_type}}) {
    if (!value.empty()) absl::StrAppend(&text, "        ", name, ": ", value, "\n");
  }
  const size_t used = strnlen(buffer, size);
  std::snprintf(buffer + used, size - used, "%s", text.c_str());
  return 0;
} catch (const std::bad_alloc&) {
  return -FI_ENOMEM;
}

fi_ops nic_ops = {.size = sizeof(fi_ops),
                  .close = CloseNic,
                  .bind = kUnsupported,
                  .control = ControlNic,
                  .ops_open = kUnsupported,
                  .tostr = PrintNic,
                  .ops_set = kUnsupported};

template <typename T>
T* MakeZeroed() {
  void* const memory = std::calloc(1, sizeof(T));
  if (memory == nullptr) throw std::bad_alloc();
  return static_cast<T*>(memory);
}

// One that is not known is empty, since few programs check for null.
char* CopyText(const std::string& text) {
  char* const copy = strdup(text.c_str());
  if (copy == nullptr) throw std::bad_alloc();
  return copy;
}

}  // namespace

fid_nic* MakeNic(const NicFacts& facts) {
  auto* const nic = MakeZeroed<fid_nic>();
  absl::Cleanup undo = [nic] { CloseNic(&nic->fid); };
  nic->fid = {.fclass = FI_CLASS_NIC, .ops = &nic_ops};
  fi_device_attr& device = *(nic->device_attr = MakeZeroed<fi_device_attr>());
  device.name = CopyText(facts.name);
  device.device_id = CopyText(facts.device_id);
  device.device_version = CopyText(facts.device_version);
  device.vendor_id = CopyText(facts.vendor_id);
  device.driver = CopyText(facts.driver);
  device.firmware = CopyText(facts.firmware);
  nic->bus_attr = MakeZeroed<fi_bus_attr>();
  if (facts.pci) *nic->bus_attr = {FI_BUS_PCI, {*facts.pci}};
  fi_link_attr& link = *(nic->link_attr = MakeZeroed<fi_link_attr>());
  link.address = CopyText(facts.address);
  link.mtu = facts.mtu;
  link.speed = facts.bits_per_second;
  link.state = facts.state;
  link.network_type = CopyText(facts.network_type);
  std::move(undo).Cancel();
  return nic;
}

}  // namespace skua::fabric
