"""The host and ranks tables: Skua with no setting on one host, beside other shared memory."""

from dataclasses import replace

from .bench import CLIENT, Bench
from .stacks import (Results, Stack, conda_libfabric, device, netpipe, printed_figures, run_pair,
                     shm2, skua, ucx)
from .tables import BANDWIDTH, LATENCY, PING_PONGS, RATE, Goal, Metric, Table, trio

RANKS = 256


def by_default(neighbours: int = 0) -> Stack:
    def run(bench: Bench, trials: list[str]) -> Results:
        options = ["--idle-neighbours", str(neighbours)] if neighbours else []
        return run_pair(bench, trials, "fabric-bench", lambda side: (
            options, {"FI_SKUA_DEVICE": device("default", side, bench)}))
    return Stack("skua" + f", {neighbours} idle neighbours" * bool(neighbours), run, settles=True)


def host() -> Table:
    ours, crowded = by_default(), by_default(RANKS)
    pairs = [ours, replace(skua("udp"), name="skua udp:lo"), shm2(), ucx("sm")]
    on_skua, on_its_own = netpipe("default"), netpipe("shared memory")
    return Table(
        "host", "One host, with default settings", "", [*pairs, crowded, on_skua, on_its_own],
        [LATENCY, RATE, BANDWIDTH, *PING_PONGS],
        [*trio(ours.name, ("shm 2.x",), 1.2, 2, 1),
         *trio(ours.name, ("ucx sm",), None, None, None),
         Goal(crowded.name, LATENCY, (ours.name,), 1.1),
         *(Goal(on_skua.name, metric, (on_its_own.name,), 1.3) for metric in PING_PONGS)],
        only={**{stack.name: [LATENCY, RATE, BANDWIDTH] for stack in pairs},
              crowded.name: [LATENCY], on_skua.name: PING_PONGS, on_its_own.name: PING_PONGS})


def all_to_all(provider: str, messages: int, size: int) -> Stack:
    library, obstacle = conda_libfabric()
    settings = ["FI_PROVIDER_PATH=", f"LD_LIBRARY_PATH={library}"]

    def run(bench: Bench, trials: list[str]) -> Results:
        ours = [f"FI_PROVIDER_PATH={bench.build}/lib/fabric", "FI_SKUA_DEVICE=udp"]
        command = ["env", *(ours if provider == "skua" else settings),
                   str(bench.build / "bench" / "pair" / "crowd-bench"), "--provider", provider,
                   "--ranks", str(RANKS), "--messages", str(messages), "--size", str(size)]
        return printed_figures(bench.finish(bench.start(CLIENT, command)))
    traffic = f"{messages} of {size} B"
    if provider == "skua":
        return Stack(f"skua, {traffic}", run, settles=True)
    return Stack(f"{provider} 2.x, {traffic}", run, obstacle, settles=True)


def ranks() -> Table:
    metrics = [Metric("memory", name, unit, "memory", figure) for name, unit, figure in (
        ("Shared", "MiB", "shared_mib"), ("Heap", "MiB", "heap_mib"),
        ("Kernel", "MiB", "kernel_mib"), ("In all", "MiB", "total_mib"),
        ("For each pair", "KiB", "pair_kib"))]
    ours = [all_to_all("skua", 1, 64), all_to_all("skua", 64, 1024)]
    # The duration only sets how long a run may take.
    return Table("ranks", f"The memory of {RANKS} processes that all talk with each other", "",
                 [*ours, all_to_all("shm", 1, 64)], metrics,
                 [Goal(stack.name, metrics[3], None, 1024) for stack in ours],
                 duration_s=10, one_core=True)
