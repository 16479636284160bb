#include "fabric/address/address_vector.h"

#include <climits>
#include <cstdio>
#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "fabric/info/flags.h"
#include "fabric/info/settings.h"
#include "fabric/info/source.h"
#include "fabric/provider.h"

namespace skua::fabric {
namespace {

constexpr int kMaxContextBits = 32;

// fi_ops_av as it is from 1.20, whichever headers these are.
struct AddressVectorOps {
  size_t size = sizeof(AddressVectorOps);
  decltype(fi_ops_av::insert) insert = kEntry<&AddressVector::Insert>;
  decltype(fi_ops_av::insertsvc) insertsvc = kEntry<&AddressVector::InsertService>;
  decltype(fi_ops_av::insertsym) insertsym = kEntry<&AddressVector::InsertRange>;
  decltype(fi_ops_av::remove) remove = kEntry<&AddressVector::Remove>;
  decltype(fi_ops_av::lookup) lookup = kEntry<&AddressVector::Lookup>;
  decltype(fi_ops_av::straddr) straddr = kEntry<&AddressVector::Describe>;
  decltype(fi_ops_av::av_set) av_set = kUnsupported;
  int (*insert_auth_key)(fid_av*, const void*, size_t, fi_addr_t*, uint64_t) = kUnsupported;
  int (*lookup_auth_key)(fid_av*, fi_addr_t, void*, size_t*) = kUnsupported;
  int (*set_user_id)(fid_av*, fi_addr_t, fi_addr_t, uint64_t) = kEntry<&AddressVector::SetUserId>;
};

static_assert(offsetof(AddressVectorOps, av_set) == offsetof(fi_ops_av, av_set));
#ifdef FI_AV_AUTH_KEY
static_assert(offsetof(AddressVectorOps, set_user_id) == offsetof(fi_ops_av, set_user_id));
#endif

constinit AddressVectorOps address_vector_ops;

std::optional<Name> ResolveBest(uint32_t format, const char* node, const char* service) {
  const absl::StatusOr<std::vector<Name>> names = Resolve(format, node, service);
  if (names.ok()) return names->front();
  Log(LogLevel::kWarning, std::string(names.status().message()));
  return std::nullopt;
}

// Nothing if that is past the last address of its family.
std::optional<Name> StepNumber(Name name, size_t step) {
  base::IpHost::Octets octets = name.host.octets();
  const size_t first = name.host.is_ipv6() ? 0 : 12;
  for (size_t i = octets.size(); i-- > first; step >>= 8U) {
    step += octets[i];
    octets[i] = static_cast<uint8_t>(step);
  }
  name.host = base::IpHost::FromIpv6(octets.data(), name.host.scope());
  return step == 0 ? std::optional(name) : std::nullopt;
}

// The host `step` places after `node`: "10.0.0.9" counts as a number, and "node09" by its suffix.
std::optional<Name> ResolveStepped(uint32_t format, const char* node, const char* service,
                                   size_t step) {
  if (step == 0) return ResolveBest(format, node, service);
  if (const auto first = Resolve(format, node, service, /*numeric=*/true); first.ok()) {
    return StepNumber(first->front(), step);
  }
  const absl::string_view name = node;
  const size_t stem = name.find_last_not_of("0123456789") + 1;
  uint64_t suffix = 0;
  if (!absl::SimpleAtoi(name.substr(stem), &suffix)) return std::nullopt;
  const int width = static_cast<int>(name.size() - stem);
  const std::string stepped = absl::StrFormat("%s%0*d", name.substr(0, stem), width, suffix + step);
  return ResolveBest(format, stepped.c_str(), service);
}

}  // namespace

AddressVector::AddressVector(Domain& domain, const fi_av_attr& attributes, void* context)
    : fid_av{.fid = MakeFid<AddressVector>(FI_CLASS_AV, context),
             .ops = reinterpret_cast<fi_ops_av*>(&address_vector_ops)},
      domain_(&domain),
      attributes_(attributes),
      format_(FormatOf(domain.info())) {}

// Completions that are not yet read keep the table, as it is now.
AddressVector::~AddressVector() {
  if (!shared_) return;
  {
    const std::lock_guard turn(*shared_);
    shared_->Leave();
  }
  const std::lock_guard lock(domain_->shared());
  table_->Follow(nullptr);
}

int AddressVector::Open() {
  if (!Within(attributes_.flags, FI_EVENT | FI_SYMMETRIC | FI_AV_USER_ID | FI_READ)) {
    return -FI_EBADFLAGS;
  }
  if (Has(FI_READ) && attributes_.name == nullptr) return -FI_EINVAL;
  if (attributes_.type > FI_AV_TABLE || attributes_.rx_ctx_bits < 0 ||
      attributes_.rx_ctx_bits > kMaxContextBits) {
    return -FI_EINVAL;
  }
  table_ = std::make_shared<AddressTable>(attributes_.rx_ctx_bits, Has(FI_AV_USER_ID));
  if (attributes_.name == nullptr) return 0;
  // The options of a device, such as the side of a memif wire, do not make it another.
  const link::DeviceSpec device = DeviceOf(*domain_->info().domain_attr);
  const std::string name = absl::StrCat(device.kind, ":", device.name, ",", attributes_.name);
  if (const int result = shared_.emplace(*table_).Open(name, !Has(FI_READ)); result != 0) {
    return result;
  }
  table_->Follow([this] { shared_->Refresh(); });
  return 0;
}

// Numbers are the same in every process, whatever `map_addr` it gives.
void AddressVector::FillIn(fi_av_attr& attributes) const {
  if (attributes.type == FI_AV_UNSPEC) attributes.type = FI_AV_TABLE;
  if (shared_ && attributes.map_addr == nullptr) attributes.map_addr = shared_->numbers();
}

int AddressVector::Bind(fid_t other, uint64_t flags) {
  auto* const queue = As<EventQueue>(other);
  if (queue == nullptr || events_) return -FI_EINVAL;
  if (flags != 0) return -FI_EBADFLAGS;
  events_ = Use(queue);
  return 0;
}

int AddressVector::Insert(const void* names, size_t count, fi_addr_t* numbers, uint64_t flags,
                          void* context) {
  if (names == nullptr && count != 0) return -FI_EINVAL;
  // Strings come as an array of pointers by the manual, and end to end from many programs.
  const auto* next = static_cast<const char*>(names);
  const bool pointers =
      format_ == FI_ADDR_STR && count != 0 && std::strncmp(next, "fi_socka", 8) != 0;
  const auto name_at = [&](size_t index) {
    if (pointers) return ParseName(FI_ADDR_STR, static_cast<const char* const*>(names)[index]);
    return ParseName(format_, std::exchange(next, next + NameBytes(format_, next)));
  };
  return InsertEach(count, name_at, numbers, flags, context);
}

int AddressVector::InsertService(const char* node, const char* service, fi_addr_t* number,
                                 uint64_t flags, void* context) {
  return InsertRange(node, 1, service, 1, number, flags, context);
}

int AddressVector::InsertRange(const char* node, size_t nodes, const char* service, size_t services,
                               fi_addr_t* numbers, uint64_t flags, void* context) {
  if (node == nullptr || nodes > INT_MAX || services > UINT16_MAX) return -FI_EINVAL;
  std::optional<Name> first;
  const auto name_at = [&](size_t index) -> std::optional<Name> {
    const size_t step = index % services;
    if (step == 0) first = ResolveStepped(format_, node, service, index / services);
    if (!first || first->port + step > UINT16_MAX) return std::nullopt;
    return Name{first->host, static_cast<uint16_t>(first->port + step)};
  };
  return InsertEach(nodes * services, name_at, numbers, flags, context);
}

int AddressVector::InsertEach(size_t count,
                              const std::function<std::optional<Name>(size_t)>& name_at,
                              fi_addr_t* numbers, uint64_t flags, void* context) {
  const bool announce = Has(FI_EVENT);
  if (!Within(flags, FI_MORE | FI_AV_USER_ID | (announce ? 0 : FI_SYNC_ERR))) return -FI_EBADFLAGS;
  const bool with_ids = (flags & FI_AV_USER_ID) != 0;
  if (with_ids && (Has(FI_AV_USER_ID) || numbers == nullptr)) return -FI_EINVAL;
  if (Has(FI_READ)) return -FI_EACCES;
  int* const errors = (flags & FI_SYNC_ERR) != 0 ? static_cast<int*>(context) : nullptr;
  if (count > INT_MAX || ((flags & FI_SYNC_ERR) != 0 && errors == nullptr)) return -FI_EINVAL;
  if (announce && !events_) return -FI_ENOEQ;

  size_t inserted = 0;
  for (size_t i = 0; i < count; ++i) {
    const std::optional<Name> name = AsPeer(name_at(i), *domain_->info().domain_attr);
    const std::optional<fi_addr_t> id = with_ids ? std::optional(numbers[i]) : std::nullopt;
    const fi_addr_t number = name ? InsertOne(*name, id) : FI_ADDR_NOTAVAIL;
    const bool valid = number != FI_ADDR_NOTAVAIL;
    if (valid) {
      ++inserted;
    } else if (announce) {
      events_->PostError({.fid = &fid, .context = context, .data = i, .err = FI_EADDRNOTAVAIL});
    }
    if (numbers != nullptr) numbers[i] = number;
    if (errors != nullptr) errors[i] = valid ? 0 : FI_EADDRNOTAVAIL;
  }
  if (!announce) return static_cast<int>(inserted);
  events_->Post(FI_AV_COMPLETE, {.fid = &fid, .context = context, .data = inserted});
  return 0;
}

fi_addr_t AddressVector::InsertOne(const Name& name, std::optional<fi_addr_t> id) {
  const std::unique_lock turn = TakeTurn();
  const std::lock_guard lock(domain_->shared());
  const fi_addr_t number = shared_ ? shared_->Insert(name) : table_->Insert(name.host, name.port);
  if (id) table_->SetId(number, *id);
  return number;
}

int AddressVector::SetUserId(fi_addr_t number, fi_addr_t id, uint64_t flags) {
  if (flags != 0) return -FI_EBADFLAGS;
  const std::lock_guard lock(domain_->shared());
  table_->Refresh();
  return table_->SetId(number, id) ? 0 : -FI_EINVAL;
}

int AddressVector::Remove(fi_addr_t* numbers, size_t count, uint64_t flags) {
  if (flags != 0) return -FI_EBADFLAGS;
  if (Has(FI_READ)) return -FI_EACCES;
  bool all = true;
  for (const fi_addr_t number : std::span(numbers, count)) {
    const std::unique_lock turn = TakeTurn();
    const std::lock_guard lock(domain_->shared());
    all &= shared_ ? shared_->Remove(number) : table_->Remove(number);
  }
  return all ? 0 : -FI_EINVAL;
}

int AddressVector::Lookup(fi_addr_t number, void* name, size_t* size) {
  const std::lock_guard lock(domain_->shared());
  table_->Refresh();
  const Address address = table_->Find(number);
  if (address.empty() || size == nullptr) return -FI_EINVAL;
  CopyName(format_, address, name, size);  // Here a short buffer is no error.
  return 0;
}

const char* AddressVector::Describe(const void* name, char* buffer, size_t* size) {
  const std::optional<Name> parsed = ParseName(format_, name);
  const std::string text =
      parsed ? EncodeName(FI_ADDR_STR, *parsed) : "(not an address of this format)";
  const int length = std::snprintf(buffer, buffer == nullptr ? 0 : *size, "%s", text.c_str());
  *size = static_cast<size_t>(length) + 1;
  return buffer;
}

}  // namespace skua::fabric
