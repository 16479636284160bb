"""The spdk table: bdevperf on a bdev in RAM, through Skua and through SPDK's NVMe/TCP.

A trial is a depth.
"""

import json
import math
import os
import re
from collections.abc import Callable
from pathlib import Path

from .bench import CLIENT, SERVER, SOURCE, Bench, Process, RunFailed, Side
from .stacks import Results, Stack, device, tool_obstacle
from .tables import Goal, Metric, Table

PORT = 7000
VOLUME = 256 << 20
FILL_BYTES, FILL_S = 128 << 10, 2
IOPS = r"Total *: *([\d.]+)"
NQN = "nqn.2016-06.io.spdk:compare"
MODULE = Path("apps/spdk/libskua-spdk.so")

LATENCY = Metric("latency", "4 KiB read, depth 1", "µs", "1", "p50_us")
RATE = Metric("rate", "4 KiB reads, depth 32", "thousand/s", "32", "thousand_per_s")

Call = tuple[str, dict[str, object]]
Calls = Callable[[Bench], list[Call]]

RAM: Call = ("bdev_malloc_create",
             {"name": "ram", "num_blocks": VOLUME // 4096, "block_size": 4096})


def start(bench: Bench, side: Side, calls: list[Call], *command: str) -> Process:
    """Both stacks get the same program, with the same options and Skua's module loaded."""
    file = bench.scratch / f"{side.role}.json"
    config = [{"method": method, "params": parameters} for method, parameters in calls]
    file.write_text(json.dumps({"subsystems": [{"subsystem": "bdev", "config": config}]}))
    return bench.start(side, bench.pinned(side, [
        *command, "--json", str(file), "--no-huge", "--no-pci", "-s", "1024",
        "-m", f"[{bench.cores[side]}]", "--disable-cpumask-locks", "--num-trace-entries", "0",
        "-r", str(bench.scratch / f"{side.role}.sock")],
        {"LD_PRELOAD": str(bench.build / MODULE), "RUNTIME_DIRECTORY": str(bench.scratch)}))


def figure(pattern: str, output: str) -> float:
    if not (found := re.search(pattern, output)):
        raise RunFailed(f"bdevperf printed nothing like '{pattern}'")
    return float(found[1])


def stack(name: str, target: Calls, initiator: Calls) -> Stack:
    def run(bench: Bench, trials: list[str]) -> Results:
        server = start(bench, SERVER, [RAM, *target(bench)], "nvmf_tgt")
        bench.wait_until(lambda: "Listening on " in server.output())

        def bdevperf(pattern: str, size: int, depth: str, seconds: int) -> str:
            return bench.finish(start(bench, CLIENT, initiator(bench), "bdevperf", "-w", pattern,
                                      "-o", str(size), "-q", depth, "-t", str(seconds), "-l"))

        # With no hugepages, the first read of each block would be a page fault in the target.
        if figure(IOPS, bdevperf("write", FILL_BYTES, "8", FILL_S)) * FILL_S < VOLUME / FILL_BYTES:
            raise RunFailed(f"the bdev was not filled within {FILL_S} s")
        for depth in trials:
            output = bdevperf("randread", 4096, depth, math.ceil(bench.duration_s))
            yield depth, {"p50_us": figure(r" 50\.0+% *: *([\d.]+)us", output),
                          "thousand_per_s": figure(IOPS, output) / 1e3}

    built = (Path(os.environ.get("SKUA_BUILD", SOURCE / "build")) / MODULE).exists()
    obstacle = "" if built else "the SPDK module was not built: pkg-config found no SPDK"
    return Stack(name, run, obstacle or tool_obstacle("nvmf_tgt") or tool_obstacle("bdevperf"))


def over_skua(link: str) -> Stack:
    address = f"{SERVER.address}:{PORT}"
    return stack(
        f"bdevperf, skua {link}",
        lambda bench: [
            ("skua_target_create",
             {"name": "t", "listen": address, "device": device(link, SERVER, bench)}),
            ("skua_target_add_volume", {"target": "t", "name": "ram", "bdev": "ram"}),
            ("skua_target_start", {"name": "t"})],
        lambda bench: [
            ("bdev_skua_create", {"name": "remote", "target": address, "volume": "ram",
                                  "device": device(link, CLIENT, bench)})])


def over_nvme_tcp() -> Stack:
    address = {"trtype": "tcp", "adrfam": "ipv4", "traddr": SERVER.address, "trsvcid": str(PORT)}
    return stack(
        "bdevperf, NVMe/TCP",
        lambda _: [
            ("nvmf_create_transport", {"trtype": "tcp"}),
            ("nvmf_create_subsystem", {"nqn": NQN, "allow_any_host": True}),
            ("nvmf_subsystem_add_ns", {"nqn": NQN, "namespace": {"bdev_name": "ram"}}),
            ("nvmf_subsystem_add_listener", {"nqn": NQN, "listen_address": address})],
        lambda _: [("bdev_nvme_attach_controller", {"name": "remote", "subnqn": NQN, **address})])


def spdk() -> Table:
    ours, theirs = over_skua("udp"), over_nvme_tcp()
    return Table("spdk", "Random reads from a bdev in RAM, with SPDK at both ends", "veth_pair",
                 [ours, theirs], [LATENCY, RATE],
                 [Goal(ours.name, LATENCY, (theirs.name,), 0.6),
                  Goal(ours.name, RATE, (theirs.name,), 1.5)],
                 duration_s=1)
