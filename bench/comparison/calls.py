"""The calls table: calls beside the messages that they are made of, and beside gRPC."""

from pathlib import Path

from .bench import SERVER, Bench, RunFailed
from .stacks import Results, Stack, device, run_pair
from .tables import Goal, Metric, Table

ROUND_TRIP = Metric("latency", "64 B round trip", "µs", "latency:64", "round_trip_us")
RATE = Metric("rate", "256 in flight", "million/s", "stream:64", "million_per_s")
COUNTED = Metric("allocations", "Counted", "thousand calls", "allocations:64", "thousand_calls")
ALLOCATIONS = [Metric("allocations", end.title(), "allocations", "allocations:64", end)
               for end in ("client", "server")]


def native(link: str, operation: str, name: str) -> Stack:
    def run(bench: Bench, trials: list[str]) -> Results:
        return run_pair(bench, trials, "native-bench", lambda side: (
            ["--op", operation, "--device", device(link, side, bench)], {}))
    return Stack(f"skua {link}, {name}", run, settles=True)


def grpc(blocks: bool) -> Stack:
    def run(bench: Bench, trials: list[str]) -> Results:
        if not (bench.build / "bench" / "pair" / "grpc-bench").exists():
            raise RunFailed("grpc-bench is not built: run meson setup --reconfigure, and build")
        return run_pair(bench, trials, "grpc-bench", lambda side: (
            ["--source", SERVER.address] + ["--block"] * blocks, {}))
    found = Path("/usr/include/grpcpp/grpcpp.h").exists()
    return Stack("gRPC, " + ("blocking" if blocks else "polling"), run,
                 "" if found else "needs `scripts/install-packages grpc`", settles=True)


def calls() -> Table:
    memif, udp = (native(link, "call", "calls") for link in ("memif", "udp"))
    tagged, active = native("memif", "tagged", "tagged"), native("memif", "am", "active messages")
    theirs = [grpc(blocks) for blocks in (False, True)]
    return Table(
        "calls", "Calls beside messages, and beside gRPC", "veth_pair",
        [memif, tagged, active, udp, *theirs], [ROUND_TRIP, RATE, COUNTED, *ALLOCATIONS],
        [Goal(memif.name, ROUND_TRIP, (tagged.name,), 1.1),
         Goal(memif.name, RATE, (active.name,), 0.8),
         Goal(udp.name, ROUND_TRIP, tuple(stack.name for stack in theirs), 0.3),
         *(Goal(stack.name, metric, None, 0) for stack in (memif, udp) for metric in ALLOCATIONS)],
        only={active.name: [ROUND_TRIP, RATE],
              **{stack.name: [ROUND_TRIP] for stack in (tagged, *theirs)}})
