#include "bench/pair/fabric_port.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <cstring>

#include "bench/pair/session.h"

namespace skua::bench {

fi_info* FindProvider(const FabricOptions& options) {
  fi_info* hints = fi_allocinfo();
  hints->caps = FI_TAGGED | (options.rma ? FI_RMA : 0) | (options.atomics ? FI_ATOMIC : 0);
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  hints->fabric_attr->prov_name = strdup(options.provider.c_str());
  if (!options.domain.empty()) hints->domain_attr->name = strdup(options.domain.c_str());
  const char* source = options.source.empty() ? nullptr : options.source.c_str();
  fi_info* info = nullptr;
  Check(fi_getinfo(FI_VERSION(1, 17), source, nullptr, source != nullptr ? FI_SOURCE : 0, hints,
                   &info),
        "fi_getinfo");
  fi_freeinfo(hints);
  if (options.provider != info->fabric_attr->prov_name) {
    Die("asked for " + options.provider + " but got " + info->fabric_attr->prov_name);
  }
  return info;
}

void DieOfCall(ssize_t result, const char* call) {
  Die(std::string(call) + ": " + fi_strerror(static_cast<int>(-result)));
}

FabricPort::FabricPort(const FabricOptions& options) : info_(FindProvider(options)) {
  Check(fi_fabric(info_->fabric_attr, &fabric_, nullptr), "fi_fabric");
  Check(fi_domain(fabric_, info_, &domain_, nullptr), "fi_domain");
  fi_av_attr address_attributes = {.type = FI_AV_TABLE};
  Check(fi_av_open(domain_, &address_attributes, &addresses_, nullptr), "fi_av_open");
  fi_cq_attr queue_attributes = {
      .size = 2048, .format = FI_CQ_FORMAT_CONTEXT, .wait_obj = options.wait};
  Check(fi_cq_open(domain_, &queue_attributes, &queue_, nullptr), "fi_cq_open");
  while (endpoints_.size() < options.endpoints) OpenEndpoint();
}

FabricPort::~FabricPort() {
  for (fid_ep* endpoint : endpoints_) fi_close(&endpoint->fid);
  for (fid_mr* region : regions_) fi_close(&region->fid);
  for (fid* object : {&queue_->fid, &addresses_->fid, &domain_->fid, &fabric_->fid}) {
    fi_close(object);
  }
  fi_freeinfo(info_);
}

void FabricPort::OpenEndpoint() {
  fid_ep*& endpoint = endpoints_.emplace_back();
  Check(fi_endpoint(domain_, info_, &endpoint, nullptr), "fi_endpoint");
  Check(fi_ep_bind(endpoint, &addresses_->fid, 0), "fi_ep_bind");
  Check(fi_ep_bind(endpoint, &queue_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  Check(fi_enable(endpoint), "fi_enable");
}

std::string FabricPort::Names() const {
  std::string names(endpoints_.size() * kNameBytes, '\0');
  for (size_t index = 0; index < endpoints_.size(); ++index) {
    size_t length = kNameBytes;
    Check(fi_getname(&endpoints_[index]->fid, &names[index * kNameBytes], &length), "fi_getname");
  }
  return names;
}

void FabricPort::AddPeers(const std::string& names) {
  for (size_t at = 0; at < names.size(); at += kNameBytes) peers_.push_back(Insert(&names[at]));
}

fi_addr_t FabricPort::Insert(const char* name) {
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  if (fi_av_insert(addresses_, name, 1, &address, 0, nullptr) != 1) Die("fi_av_insert failed");
  return address;
}

fid_mr* FabricPort::Expose(std::span<char> memory) {
  fid_mr*& region = regions_.emplace_back();
  Check(fi_mr_reg(domain_, memory.data(), memory.size(), FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
                  regions_.size(), 0, &region, nullptr),
        "fi_mr_reg");
  return region;
}

void FabricPort::DieOfCompletion(ssize_t result) {
  fi_cq_err_entry error = {};
  if (result == -FI_EAVAIL && fi_cq_readerr(queue_, &error, 0) > 0) result = -error.err;
  Die(std::string("an operation failed: ") + fi_strerror(static_cast<int>(-result)));
}

}  // namespace skua::bench
