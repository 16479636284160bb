#include "perf/fabric_domain.h"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <cstring>

#include "common/host_port.h"

namespace skua::perf {
namespace {

// Calls `open` with a place for the new object, and keeps it.
template <typename Object, typename Open>
absl::Status Create(Fid<Object>& owner, const char* what, Open open) {
  Object* object = nullptr;
  const int result = open(&object);
  if (result == 0) owner.reset(object);
  return FabricStatus(result, what);
}

}  // namespace

absl::Status FabricStatus(ssize_t result, const std::string& what) {
  if (result >= 0) return absl::OkStatus();
  return absl::FailedPreconditionError(what + ": " + fi_strerror(static_cast<int>(-result)));
}

absl::StatusOr<Info> FindFabric(const std::string& provider, fi_ep_type type, uint64_t capabilities,
                                const std::string& host_and_port, bool is_local) {
  const absl::StatusOr<apps::HostPort> parts = apps::HostPort::Parse(host_and_port);
  if (!parts.ok()) return parts.status();
  const std::string& host = parts->host;
  const std::string port = std::to_string(parts->port);

  const Info hints(fi_allocinfo());
  hints->caps = capabilities;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  if (provider == "skua") hints->addr_format = FI_SOCKADDR;  // Peers of both families.
  hints->ep_attr->type = type;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  hints->fabric_attr->prov_name = strdup(provider.c_str());
  fi_info* info = nullptr;
  const int result = fi_getinfo(FI_VERSION(1, 17), host.empty() ? nullptr : host.c_str(),
                                port.c_str(), is_local ? FI_SOURCE : 0, hints.get(), &info);
  if (result != 0 && result != -FI_ENODATA) return FabricStatus(result, "fi_getinfo");
  if (result != 0) {
    return absl::NotFoundError(
        "libfabric has no provider '" + provider + "' with " +
        (type == FI_EP_DGRAM ? "datagrams" : "these operations") + " for " + host_and_port +
        ". `fi_info -l` lists those it has; FI_PROVIDER_PATH tells it where to find more");
  }
  return Info(info);
}

absl::StatusOr<std::unique_ptr<FabricDomain>> FabricDomain::Open(Info info) {
  auto self = std::make_unique<FabricDomain>();
  self->info_ = std::move(info);
  absl::Status status = Create(self->fabric_, "fi_fabric", [&](fid_fabric** fabric) {
    return fi_fabric(self->info_->fabric_attr, fabric, nullptr);
  });
  if (!status.ok()) return status;
  status = Create(self->domain_, "fi_domain", [&](fid_domain** domain) {
    return fi_domain(self->fabric_.get(), self->info_.get(), domain, nullptr);
  });
  if (!status.ok()) return status;
  status.Update(Create(self->addresses_, "fi_av_open", [&](fid_av** addresses) {
    fi_av_attr attributes = {.type = self->info_->domain_attr->av_type};
    return fi_av_open(self->domain_.get(), &attributes, addresses, nullptr);
  }));
  status.Update(Create(self->queue_, "fi_cq_open", [&](fid_cq** queue) {
    fi_cq_attr attributes = {.size = 16384, .format = FI_CQ_FORMAT_TAGGED};
    return fi_cq_open(self->domain_.get(), &attributes, queue, nullptr);
  }));
  if (!status.ok()) return status;
  return self;
}

absl::StatusOr<Fid<fid_ep>> FabricDomain::OpenEndpoint() {
  Fid<fid_ep> endpoint;
  const absl::Status opened = Create(endpoint, "fi_endpoint", [&](fid_ep** object) {
    return fi_endpoint(domain_.get(), info_.get(), object, nullptr);
  });
  if (!opened.ok()) return opened;
  int result = fi_ep_bind(endpoint.get(), &addresses_->fid, 0);
  if (result == 0) result = fi_ep_bind(endpoint.get(), &queue_->fid, FI_TRANSMIT | FI_RECV);
  if (result == 0) result = fi_enable(endpoint.get());
  if (result != 0) return FabricStatus(result, "enabling an endpoint");
  return endpoint;
}

absl::StatusOr<Fid<fid_mr>> FabricDomain::Register(void* start, size_t size, uint64_t key) {
  Fid<fid_mr> region;
  const absl::Status status = Create(region, "fi_mr_reg", [&](fid_mr** object) {
    return fi_mr_reg(domain_.get(), start, size, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, key, 0,
                     object, nullptr);
  });
  if (!status.ok()) return status;
  return region;
}

absl::StatusOr<uint64_t> FabricDomain::AddPeer(std::string name) {
  // The name came from outside, and the provider reads as much as its format calls for.
  name.append(256, '\0');
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  if (fi_av_insert(addresses_.get(), name.data(), 1, &peer, 0, nullptr) != 1) {
    return absl::InvalidArgumentError("the provider does not accept the peer's address");
  }
  return peer;
}

}  // namespace skua::perf
