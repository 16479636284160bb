// The XDP program of an xdp link. It takes UDP for our address and ports and leaves all else to the
// kernel. Where the address is ours alone, it takes all IPv4 and ARP for it.
//
// With no socket behind it the program takes nothing, so one that outlives its process is harmless.

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/udp.h>

// These need the kernel's types.
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

// DPDK looks for this name.
struct {
  __uint(type, BPF_MAP_TYPE_XSKMAP);
  __uint(max_entries, 256);
  __type(key, __u32);
  __type(value, __u32);
} xsks_map SEC(".maps");

// Mirrored by XdpProgram::Settings.
struct skua_settings {
  __be32 host;
  __u32 owns_address;
  __u8 ports[65536 / 8];
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct skua_settings);
} skua_settings SEC(".maps");

enum { kVlanTagBytes = 4, kArpTargetOffset = 24, kFragmentMask = 0x3fff };

static __always_inline int is_ours(const struct skua_settings* settings, void* at, void* end) {
  const struct ethhdr* ethernet = at;
  at += sizeof *ethernet;
  if (at + kVlanTagBytes > end) return 0;
  __be16 type = ethernet->h_proto;
  if (settings->owns_address && type == bpf_htons(ETH_P_8021Q)) {
    type = ((const __be16*)at)[1];
    at += kVlanTagBytes;
  }

  if (type == bpf_htons(ETH_P_ARP)) {
    const __be32* target = at + kArpTargetOffset;
    return settings->owns_address && (void*)(target + 1) <= end && *target == settings->host;
  }
  const struct iphdr* ip = at;
  if (type != bpf_htons(ETH_P_IP) || (void*)(ip + 1) > end || ip->daddr != settings->host) return 0;
  if (settings->owns_address) return 1;

  const struct udphdr* udp = at + ip->ihl * 4;
  if (ip->protocol != IPPROTO_UDP || (ip->frag_off & bpf_htons(kFragmentMask)) != 0 ||
      (void*)(udp + 1) > end) {
    return 0;
  }
  const __u16 port = bpf_ntohs(udp->dest);
  return (settings->ports[port / 8] >> (port % 8)) & 1;
}

SEC("xdp")
int skua_filter(struct xdp_md* frame) {
  const __u32 only_key = 0;
  const struct skua_settings* settings = bpf_map_lookup_elem(&skua_settings, &only_key);
  if (!settings || !is_ours(settings, (void*)(long)frame->data, (void*)(long)frame->data_end)) {
    return XDP_PASS;
  }
  return bpf_redirect_map(&xsks_map, frame->rx_queue_index, XDP_PASS);
}

char skua_license[] SEC("license") = "Dual BSD/GPL";
