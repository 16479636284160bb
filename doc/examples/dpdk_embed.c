/* Skua in a program that owns its EAL and its port, beside the program's own traffic. Two copies on
 * one Ethernet exchange a message through Skua, and beacon frames of their own.
 *
 *   cc dpdk_embed.c $(pkg-config --cflags --libs skua-dpdk)
 *   ./a.out EAL_OPTION... -- OWN_ADDRESS/PREFIX PEER_ADDRESS
 *
 * With no NIC, one copy can talk to itself on a port that loops back:
 *
 *   ./a.out --no-huge --no-pci --no-shconf --vdev=net_ring0 -- 10.0.0.1/24 10.0.0.1
 */

#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <skua/dpdk.h>
#include <skua/skua.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kPort = 0, kQueue = 0, kBurst = 32, kBeaconType = 0x88b5, kBeaconBytes = 60 };

static skua_reason reason;

static void check(skua_error error) {
  if (error == SKUA_OK) return;
  rte_exit(EXIT_FAILURE, "%s\n", reason.text[0] != '\0' ? reason.text : skua_describe(error));
}

static struct rte_mempool* start_port(void) {
  const struct rte_eth_conf conf = {0};
  struct rte_mempool* pool =
      rte_pktmbuf_pool_create("host", 4095, 64, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
  if (pool == NULL || rte_eth_dev_configure(kPort, 1, 1, &conf) != 0 ||
      rte_eth_rx_queue_setup(kPort, kQueue, 512, SOCKET_ID_ANY, NULL, pool) != 0 ||
      rte_eth_tx_queue_setup(kPort, kQueue, 512, SOCKET_ID_ANY, NULL) != 0 ||
      rte_eth_dev_start(kPort) != 0) {
    rte_exit(EXIT_FAILURE, "cannot start port %d\n", kPort);
  }
  return pool;
}

static void send_beacon(struct rte_mempool* pool) {
  struct rte_mbuf* packet = rte_pktmbuf_alloc(pool);
  if (packet == NULL) return;
  struct rte_ether_hdr* header = memset(rte_pktmbuf_append(packet, kBeaconBytes), 0, kBeaconBytes);
  memset(&header->dst_addr, 0xff, sizeof header->dst_addr);
  rte_eth_macaddr_get(kPort, &header->src_addr);
  header->ether_type = rte_cpu_to_be_16(kBeaconType);
  if (rte_eth_tx_burst(kPort, kQueue, &packet, 1) == 0) rte_pktmbuf_free(packet);
}

/* Skua takes its own packets from the burst. Returns how many of the rest were beacons. */
static int receive_burst(struct skua_dpdk_port* port) {
  struct rte_mbuf* packets[kBurst];
  const uint16_t received = rte_eth_rx_burst(kPort, kQueue, packets, kBurst);
  const uint16_t left = skua_dpdk_feed(port, packets, received);
  int beacons = 0;
  for (uint16_t i = 0; i < left; ++i) {
    const struct rte_ether_hdr* header = rte_pktmbuf_mtod(packets[i], struct rte_ether_hdr*);
    beacons += header->ether_type == rte_cpu_to_be_16(kBeaconType);
  }
  rte_pktmbuf_free_bulk(packets, left);
  return beacons;
}

static skua_address port_7000_of(const char* host) {
  char text[SKUA_ADDRESS_TEXT_BYTES];
  skua_address address;
  snprintf(text, sizeof text, strchr(host, ':') != NULL ? "[%s]:7000" : "%s:7000", host);
  check(skua_address_resolve(text, &address, &reason));
  return address;
}

int main(int argc, char** argv) {
  const int used = rte_eal_init(argc, argv);
  if (used < 0 || argc - used != 3) {
    rte_exit(EXIT_FAILURE, "usage: dpdk_embed EAL_OPTION... -- OWN_ADDRESS/PREFIX PEER_ADDRESS\n");
  }
  struct rte_mempool* pool = start_port();

  const struct skua_dpdk_port_options lent = {.size = sizeof lent,
                                              .name = "uplink",
                                              .pool = pool,
                                              .port_id = kPort,
                                              .transmit_queue = kQueue,
                                              .flags = SKUA_DPDK_FED};
  struct skua_dpdk_port* port;
  if (skua_dpdk_add_port(&lent, &port) != 0) rte_exit(EXIT_FAILURE, "cannot lend the port\n");

  char device[64];
  snprintf(device, sizeof device, "ethdev:uplink,ip=%s", argv[used + 1]);
  const skua_worker_options options = {.size = sizeof options, .device = device};
  const skua_endpoint_options where = {.size = sizeof where, .address = port_7000_of("")};
  skua_worker* worker;
  skua_endpoint* endpoint;
  check(skua_worker_open(&options, &worker, &reason));
  check(skua_endpoint_open(worker, &where, &endpoint, &reason));

  char greeting[] = "hello";
  char received[sizeof greeting] = "";
  const struct iovec from = {greeting, sizeof greeting};
  const struct iovec to = {received, sizeof received};
  check(skua_receive(endpoint, &to, 1, NULL));
  check(skua_send(endpoint, port_7000_of(argv[used + 2]), &from, 1, NULL));

  int beacons = 0;
  for (int open = 2; open > 0 || beacons == 0;) {
    beacons += receive_burst(port);
    const int work = skua_worker_poll(worker, kBurst);
    if (work < 0) check((skua_error)-work);
    if (work > 0) send_beacon(pool);
    skua_completion done;
    for (; skua_worker_completions(worker, &done, 1, sizeof done) == 1; --open) {
      if (done.error != SKUA_OK) skua_worker_explain(worker, done.peer, done.error, &reason);
      check(done.error);
    }
  }
  printf("\"%s\" through Skua, and %d beacons beside it\n", received, beacons);

  skua_endpoint_close(endpoint);
  check(skua_worker_close(worker));
  skua_dpdk_remove_port(port);
  rte_eth_dev_stop(kPort);
  rte_eth_dev_close(kPort);
  rte_eal_cleanup();
  return strcmp(received, greeting) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
