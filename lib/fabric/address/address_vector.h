// fid_av. Maps and tables are the same thing: both number their addresses from zero.

#ifndef SKUA_FABRIC_ADDRESS_ADDRESS_VECTOR_H_
#define SKUA_FABRIC_ADDRESS_ADDRESS_VECTOR_H_

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "fabric/address/address_table.h"
#include "fabric/address/shared_addresses.h"
#include "fabric/domain/domain.h"
#include "fabric/info/names.h"

namespace skua::fabric {

class AddressVector : public fid_av, public Object {
 public:
  using Fid = fid_av;

  AddressVector(Domain& domain, const fi_av_attr& attributes, void* context);
  ~AddressVector();
  int Open();
  int Bind(fid_t other, uint64_t flags);

  // Fills in what the program left to Skua.
  void FillIn(fi_av_attr& attributes) const;

  Domain& domain() const { return *domain_; }

  // Shared, because completions that are not yet read may outlive the vector.
  std::shared_ptr<const AddressTable> table() const { return table_; }

  int Insert(const void* names, size_t count, fi_addr_t* numbers, uint64_t flags, void* context);
  int InsertService(const char* node, const char* service, fi_addr_t* number, uint64_t flags,
                    void* context);
  int InsertRange(const char* node, size_t nodes, const char* service, size_t services,
                  fi_addr_t* numbers, uint64_t flags, void* context);
  int Remove(fi_addr_t* numbers, size_t count, uint64_t flags);
  int SetUserId(fi_addr_t number, fi_addr_t id, uint64_t flags);
  int Lookup(fi_addr_t number, void* name, size_t* size);
  const char* Describe(const void* name, char* buffer, size_t* size);

 private:
  std::unique_lock<SharedAddresses> TakeTurn() {
    return shared_ ? std::unique_lock(*shared_) : std::unique_lock<SharedAddresses>();
  }
  int InsertEach(size_t count, const std::function<std::optional<Name>(size_t)>& name_at,
                 fi_addr_t* numbers, uint64_t flags, void* context);
  fi_addr_t InsertOne(const Name& name, std::optional<fi_addr_t> id);
  bool Has(uint64_t flag) const { return (attributes_.flags & flag) != 0; }

  Use<Domain> domain_;
  Use<EventQueue> events_;
  const fi_av_attr attributes_;
  const uint32_t format_;
  std::shared_ptr<AddressTable> table_;
  std::optional<SharedAddresses> shared_;  // If it has a name.
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_ADDRESS_ADDRESS_VECTOR_H_
