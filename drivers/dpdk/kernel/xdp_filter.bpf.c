// The XDP program of an xdp link. It takes UDP for our hosts and ports and leaves all else to the
// kernel. Where the addresses are ours alone, it takes all IP, ARP and neighbour discovery for
// them.
//
// With no socket behind it the program takes nothing, so one that outlives its process is harmless.

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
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

// Mirrored by XdpProgram::Settings. The bitmap has the ports of one IPv4 host, which so needs no
// search. If the addresses are ours alone, that host is taken with every port.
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

// Mirrored by XdpProgram::Key. An IPv4 host is in its mapped form. One that is ours alone has port
// 0.
struct skua_key {
  __be32 host[4];
  __u32 port;
};

// Those of any other host.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 1 << 17);
  __type(key, struct skua_key);
  __type(value, __u8);
} skua_others SEC(".maps");

enum {
  kVlanTagBytes = 4,
  kArpTargetOffset = 24,
  kFragmentMask = 0x3fff,
  kSolicitation = 135,
};

struct skua_discovery {
  __u8 type;
  __u8 rest_of_header[7];
  __be32 target[4];
};

// The verifier of Linux 6.1 loses a value's range in a byte swap, so the index needs a mask that
// the compiler cannot prove idle.
static __always_inline int has_port(const struct skua_settings* settings, __u64 port) {
  barrier_var(port);
  return (settings->ports[(port / 8) % sizeof settings->ports] >> (port % 8)) & 1;
}

static __always_inline int has_ipv4(const struct skua_settings* settings, __be32 host, __u16 port) {
  if (host == settings->host) return settings->owns_address || has_port(settings, port);
  const struct skua_key key = {{0, 0, bpf_htonl(0xffff), host}, port};
  return bpf_map_lookup_elem(&skua_others, &key) != 0;
}

static __always_inline int has_ipv6(const __be32* host, __u16 port) {
  const struct skua_key key = {{host[0], host[1], host[2], host[3]}, port};
  return bpf_map_lookup_elem(&skua_others, &key) != 0;
}

static __always_inline int takes_ipv4(const struct skua_settings* settings, void* at, void* end) {
  const struct iphdr* ip = at;
  if ((void*)(ip + 1) > end) return 0;
  if (settings->owns_address) return has_ipv4(settings, ip->daddr, 0);
  const struct udphdr* udp = at + ip->ihl * 4;
  if (ip->protocol != IPPROTO_UDP || (ip->frag_off & bpf_htons(kFragmentMask)) != 0 ||
      (void*)(udp + 1) > end) {
    return 0;
  }
  return has_ipv4(settings, ip->daddr, bpf_ntohs(udp->dest));
}

static __always_inline int takes_ipv6(const struct skua_settings* settings, void* at, void* end) {
  const struct ipv6hdr* ip = at;
  const struct udphdr* udp = (const void*)(ip + 1);
  if ((void*)(udp + 1) > end) return 0;
  const __be32* host = (const __be32*)&ip->daddr;
  if (!settings->owns_address) {
    return ip->nexthdr == IPPROTO_UDP && has_ipv6(host, bpf_ntohs(udp->dest));
  }
  if (has_ipv6(host, 0)) return 1;
  const struct skua_discovery* message = (const void*)(ip + 1);
  return ip->nexthdr == IPPROTO_ICMPV6 && (void*)(message + 1) <= end &&
         message->type == kSolicitation && has_ipv6(message->target, 0);
}

static __always_inline int is_ours(const struct skua_settings* settings, void* at, void* end) {
  const struct ethhdr* ethernet = at;
  at += sizeof *ethernet;
  if (at + kVlanTagBytes > end) return 0;
  __be16 type = ethernet->h_proto;
  if (settings->owns_address && type == bpf_htons(ETH_P_8021Q)) {
    type = ((const __be16*)at)[1];
    at += kVlanTagBytes;
  }
  if (type == bpf_htons(ETH_P_IP)) return takes_ipv4(settings, at, end);
  if (type == bpf_htons(ETH_P_IPV6)) return takes_ipv6(settings, at, end);
  const __be32* target = at + kArpTargetOffset;
  return type == bpf_htons(ETH_P_ARP) && settings->owns_address && (void*)(target + 1) <= end &&
         has_ipv4(settings, *target, 0);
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
