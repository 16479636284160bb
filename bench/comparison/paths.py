"""The paths table: two rails over one, four uplinks over one, and the pause of a failover."""

import json

from .bench import CLIENT, SERVER, SOURCE, Bench, RunFailed, Side, network
from .stacks import Results, Stack
from .tables import Goal, Metric, Table

RAIL_MBIT, UPLINK_MBIT = 400, 200
PATHS = 32

GOODPUT = Metric("bandwidth", "256 KiB goodput", "Mbit/s", "bandwidth --size 256k --depth 4",
                 "mbit_per_s")
# Some message is always under way, so no gap in delivery is longer than the longest round trip.
GAP = Metric("latency", "Longest round trip", "ms", "rate --size 16k --depth 8", "longest_ms")

FUNCTIONS = f"source '{SOURCE}/test/system/paths_network.sh'"
RAILS = f"remove_hosts; {FUNCTIONS}; two_rails; limit_ports switch {RAIL_MBIT}mbit a0 b0 a1 b1"
UPLINKS = f"remove_hosts; {FUNCTIONS}; four_uplinks; limit_ports left {UPLINK_MBIT}mbit up{{0..3}}"


def flow(name: str, prepare: str, address: str, device: str,
         silent_rail: int | None = None) -> Stack:
    """One skua-perf connection. In `device`, {0} stands for the side's first interface."""
    def run(bench: Bench, trials: list[str]) -> Results:
        def command(side: Side, *words: str) -> list[str]:
            return bench.pinned(side, [str(bench.build / "apps" / "skua-perf"), *words,
                                       "--device", device.format(side.interface)], {})
        if silent_rail is not None:
            # A quota ends the rail in mid-run, with no third process to take a core at that moment.
            # It outlasts the warm-up, even at the rail's full rate.
            quota = int(RAIL_MBIT * 1e6 / 8 * bench.duration_s * 3 / 8)
            network(f"{FUNCTIONS}; drop_at_switch 'quota over {quota} bytes' "
                    f"a{silent_rail} b{silent_rail}")
        for port, trial in enumerate(trials, 7000):
            file = bench.scratch / "result.json"
            server = bench.start(SERVER, command(SERVER, "serve", "--listen", f":{port}"))
            bench.wait_until(lambda: "Listening on " in server.output())
            bench.finish(bench.start(CLIENT, command(
                CLIENT, *trial.split(), "--connect", f"{address}:{port}", "--json", str(file),
                "--duration", f"{bench.duration_s}s", "--warm-up", f"{bench.duration_s / 4}s")))
            bench.stop(server.popen)
            result = json.loads(file.read_text())
            if silent_rail is not None and not result["counters"]["rail_failures"]:
                raise RunFailed("the rail carried too little to go silent")
            yield trial, {"mbit_per_s": result["bytes_per_s"] * 8 / 1e6,
                          "longest_ms": result["round_trip_us"]["max"] / 1e3}
    return Stack(f"skua udp, {name}", run, prepare=prepare, settles=True)


def paths() -> Table:
    both, far = "udp:{0}+udp:{0}1", "10.79.0.2"
    one = flow("one rail", RAILS, SERVER.address, "udp:{0}")
    two = flow("two rails", RAILS, SERVER.address, both)
    failing = [flow(f"rail {rail} goes silent", RAILS, SERVER.address, both, rail)
               for rail in (0, 1)]
    plain = flow("four uplinks, one path", UPLINKS, far, "udp:{0}")
    sprayed = flow(f"four uplinks, paths={PATHS}", UPLINKS, far, f"udp:{{0}},paths={PATHS}")
    return Table(
        "paths", f"Rails of {RAIL_MBIT} Mbit/s, and ECMP uplinks of {UPLINK_MBIT} Mbit/s", RAILS,
        [one, two, *failing, plain, sprayed], [GOODPUT, GAP],
        [Goal(two.name, GOODPUT, (one.name,), 1.8),
         Goal(sprayed.name, GOODPUT, (plain.name,), 3.2),
         *(Goal(stack.name, GAP, None, 10) for stack in failing)],
        duration_s=0.4, one_core=True,
        only={**{stack.name: [GOODPUT] for stack in (one, plain, sprayed)},
              **{stack.name: [GAP] for stack in failing}})
