"""How each stack is run. A runner takes trials, such as "latency:64", and yields their figures."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from .bench import CLIENT, SERVER, Bench, RunFailed, Side, is_isolated, is_real_root

Figures = dict[str, float]
Results = Iterator[tuple[str, Figures]]
Runner = Callable[[Bench, list[str]], Results]

RELEASE_VARIABLE = "SKUA_RELEASE_BUILD"

# For each link: DPDK's port, its MTU, and the large frames in flight. The last, and af_xdp's
# options, are the values at which the floor was fastest.
FLOOR_PORTS = {
    "memif": ("net_memif0,role={role},socket={socket},socket-abstract=no,bsize=9152,rsize=8",
              9000, 128),
    "xdp": ("net_af_xdp0,iface={interface},busy_budget=0", 1500, 256),
}


@dataclass(frozen=True)
class Stack:
    name: str
    run: Runner
    obstacle: str = ""  # Why it cannot run here.
    prepare: str = ""  # Network commands to run first.
    settles: bool = False  # It waits for the cores' placement by itself.

    def at_loss(self, percent: int) -> "Stack":
        return replace(self, name=f"{self.name}, {percent}% loss", prepare=f"set_loss {percent}")


def released(stack: Stack) -> Stack:
    """The same program, with the released provider in place of this build's."""
    build = os.environ.get(RELEASE_VARIABLE, "")

    def run(bench: Bench, trials: list[str]) -> Results:
        return stack.run(replace(bench, provider_build=Path(build).resolve()), trials)
    obstacle = "" if build else f"{RELEASE_VARIABLE} names no build of the release"
    return replace(stack, name=stack.name.replace("skua", "release"), run=run,
                   obstacle=stack.obstacle or obstacle)


def link_obstacle(link: str) -> str:
    return "AF_XDP needs root" if link == "xdp" and not is_real_root() else ""


def tool_obstacle(program: str) -> str:
    if not is_isolated():
        return "needs root or user namespaces"
    return "" if shutil.which(program) else f"{program} is not installed"


def device(link: str, side: Side, bench: Bench) -> str:
    if link == "memif":
        return f"memif:{bench.scratch.name}"
    if link == "default":
        return "udp"
    # Neither udp:lo nor a link between two namespaces gives way to shared memory.
    return f"{link}:{side.interface if bench.on_hosts else 'lo'}"


def printed_figures(output: str) -> Results:
    for line in output.splitlines():
        if line.startswith('{"trial"'):
            figures = json.loads(line)
            yield figures.pop("trial"), figures


def run_pair(bench: Bench, trials: list[str], program: str,
             configure: Callable[[Side], tuple[list[str], dict[str, str]]]) -> Results:
    """Runs both ends of a program of bench/pair. What it printed before a failure still counts."""
    common = ["--meet", str(bench.scratch / "meet"), "--duration", f"{bench.duration_s}s", *trials]
    if bench.near_ns:
        common += ["--far" if bench.apart else "--near", f"{bench.near_ns}ns"]
    ends = []
    for side in (SERVER, CLIENT):
        options, settings = configure(side)
        command = [str(bench.build / "bench" / "pair" / program), "--role", side.role]
        ends.append(bench.start(side, bench.pinned(side, command + options + common, settings)))
    try:
        for end in ends:
            bench.finish(end)
    finally:
        yield from printed_figures(ends[-1].output())


def one_thread(name: str, program: str, *options: str) -> Stack:
    """A program of bench/one_thread, which is both ends."""
    def run(bench: Bench, trials: list[str]) -> Results:
        command = [str(bench.build / "bench" / "one_thread" / program), *options,
                   "--duration", f"{bench.duration_s}s", *trials]
        # Nobody answers an end that closes, so it need not wait.
        process = bench.start(CLIENT, bench.pinned(CLIENT, command, {"FI_SKUA_LINGER_MS": "0"}))
        return printed_figures(bench.finish(process))
    return Stack(name, run, settles=True)


def keyed_hops(stack: Stack) -> Stack:
    """The keyed twins of hop-time's cases."""
    def run(bench: Bench, trials: list[str]) -> Results:
        for trial, figures in stack.run(bench, [f"{trial}_keyed" for trial in trials]):
            yield trial.removesuffix("_keyed"), figures
    return replace(stack, name=f"{stack.name}, keyed", run=run)


def floor(link: str) -> Stack:
    port, mtu, window = FLOOR_PORTS[link]

    def run(bench: Bench, trials: list[str]) -> Results:
        def configure(side: Side) -> tuple[list[str], dict[str, str]]:
            vdev = port.format(socket=bench.scratch / "memif", **vars(side))
            return ["--vdev", vdev, "--mtu", str(mtu), "--bulk-window", str(window)], {}
        return run_pair(bench, trials, "floor", configure)
    return Stack(f"floor {link}", run, link_obstacle(link), settles=True)


def skua(link: str, coalesce: bool = True, peers: int = 1, completions: bool = False) -> Stack:
    def run(bench: Bench, trials: list[str]) -> Results:
        settings = {} if coalesce else {"FI_SKUA_COALESCE": "0"}
        options = ["--peers", str(peers)] + ["--completions"] * completions
        return run_pair(bench, trials, "fabric-bench", lambda side: (
            options, {"FI_SKUA_DEVICE": device(link, side, bench), **settings}))
    traits = {", coalescing off": not coalesce, ", completions": completions,
              f", {peers} peers": peers > 1}
    name = f"skua {link}" + "".join(trait for trait, holds in traits.items() if holds)
    return Stack(name, run, link_obstacle(link), settles=True)


def reordering(link: str, percent: int) -> Stack:
    """Both ends reorder what they send. With the delay, a run at 0% copies each frame too."""
    def run(bench: Bench, trials: list[str]) -> Results:
        faults = f"mtu=1500,delay=1us,reorder={percent}%"
        return run_pair(bench, trials, "fabric-bench", lambda side: (
            [], {"FI_SKUA_DEVICE": f"{device(link, side, bench)},{faults}"}))
    return Stack(f"skua {link}, {percent}% reordered", run, link_obstacle(link), settles=True)


def provider(name: str, library: Path | None = None) -> Stack:
    """One of libfabric's own providers, from the system's library or the one in `library`."""
    def run(bench: Bench, trials: list[str]) -> Results:
        settings = {"FI_PROVIDER_PATH": "", "LD_LIBRARY_PATH": str(library or "")}
        return run_pair(bench, trials, "fabric-bench", lambda side: (
            ["--provider", name, "--source", side.address if bench.on_hosts else ""], settings))
    return Stack(name, run, settles=True)


def ucx(transports: str) -> Stack:
    def run(bench: Bench, trials: list[str]) -> Results:
        for port, trial in enumerate(trials, 13000):
            kind, size = trial.split(":")
            # ucx_perftest runs for a count, not a time, so the count is from a guess at its pace.
            pace_s = (5e-6 if bench.on_hosts else 0.3e-6) + int(size) / 4e9
            count = max(int(bench.duration_s / pace_s), 20)
            test = ["-t", "tag_lat"] if kind == "latency" else ["-t", "tag_bw", "-O", "256"]
            options = [*test, "-s", size, "-n", str(count), "-w", str(count // 4), "-f", "-v"]

            def command(side: Side, *words: str) -> list[str]:
                interface = side.interface if bench.on_hosts else "all"
                settings = {"UCX_TLS": transports, "UCX_NET_DEVICES": interface}
                return bench.pinned(
                    side, ["stdbuf", "-oL", "ucx_perftest", "-p", str(port), *words], settings)
            server = bench.start(SERVER, command(SERVER))
            bench.wait_until(lambda: "Waiting for connection" in server.output())
            host = SERVER.address if bench.on_hosts else "127.0.0.1"
            output = bench.finish(bench.start(CLIENT, command(CLIENT, host, *options)))
            bench.finish(server)
            rows = [line.split(",") for line in output.splitlines() if line.count(",") == 7]
            if len(rows) < 2:
                raise RunFailed("ucx_perftest printed no result")
            row = dict(zip(rows[0], map(float, rows[-1])))
            yield trial, {"p50_us": row["50.0_percentile_lat"], "mean_us": row["overall_lat"],
                          "million_per_s": row["overall_mr"] / 1e6,
                          "gb_per_s": row["overall_mr"] * int(size) / 1e9}
    return Stack(f"ucx {transports}", run, tool_obstacle("ucx_perftest"))


def netpipe(link: str) -> Stack:
    """NetPIPE under Open MPI: on a Skua link, or on Open MPI's own "tcp" or "shared memory"."""
    own = {"tcp": {"pml": "ob1", "btl": "tcp,self", "btl_tcp_if_include": "10.77.0.0/24"},
           "shared memory": {"pml": "ob1", "btl": "vader,self"}}
    parameters = own.get(link) or {"pml": "cm", "mtl": "ofi", "mtl_ofi_provider_include": "skua",
                                   "btl": "self"}
    parameters["plm_rsh_agent"] = str(Path(__file__).with_name("remote-shell"))

    def run(bench: Bench, trials: list[str]) -> Results:
        for trial in trials:
            size, table = trial.split(":")[1], bench.scratch / "netpipe"
            pace_s = 20e-6 + int(size) / 0.2e9 if bench.on_hosts else 3e-6 + int(size) / 2e9
            count = max(int(bench.duration_s / pace_s), 5)
            program = ["NPopenmpi", "-l", size, "-u", size, "-p", "0", "-n", str(count),
                       "-o", str(table)]
            command = ["mpirun", "--allow-run-as-root", "--bind-to", "none"]
            for name, value in parameters.items():
                command += ["--mca", name, value]
            for side in (CLIENT, SERVER):
                rank = bench.pinned(side, program, {"FI_SKUA_DEVICE": device(link, side, bench)})
                command += ["-n", "1", *["--host", side.address] * bench.on_hosts, *rank, ":"]
            bench.finish(bench.start(CLIENT, command[:-1]))
            # NetPIPE rounds the time to 10 ns, so this takes its rate, in units of 2^20 bits.
            half_trip_s = int(size) * 8 / (float(table.read_text().split()[1]) * 2**20)
            yield trial, {"mean_us": half_trip_s * 1e6, "gb_per_s": int(size) / half_trip_s / 1e9}
    way = f"its {link}" if link in own else f"skua {link}".removesuffix(" default")
    return Stack(f"Open MPI on {way}", run, tool_obstacle("NPopenmpi") or link_obstacle(link))


def perf(link: str, peers: int = 1) -> Stack:
    """skua-perf, on the native API. A trial is its command line."""
    def run(bench: Bench, trials: list[str]) -> Results:
        def command(side: Side, *words: str) -> list[str]:
            return bench.pinned(side, [str(bench.build / "apps" / "skua-perf"), *words,
                                       "--device", device(link, side, bench)], {})
        for port, trial in enumerate(trials, 7000):
            files = bench.scratch / "result.json", bench.scratch / "totals.json"
            server = bench.start(SERVER, command(SERVER, "serve", "--listen", f":{port}", "--once",
                                                 "--json", str(files[1])))
            bench.wait_until(lambda: "Listening on " in server.output())
            address = server.output().split("Listening on ")[1].split()[0]
            bench.finish(bench.start(CLIENT, command(
                CLIENT, *trial.split(), "--connect", address, "--json", str(files[0]),
                "--peers", str(peers),
                "--duration", f"{bench.duration_s}s", "--warm-up", f"{bench.duration_s / 4}s")))
            bench.finish(server)
            result, totals = (json.loads(file.read_text()) for file in files)
            yield trial, {
                "p50_us": result["round_trip_us"]["p50"] / 2,
                "round_trip_us": result["round_trip_us"]["p50"],
                "million_per_s": result["achieved_per_s"] / 1e6,
                "mbit_per_s": result["bytes_per_s"] * 8 / 1e6,
                "resent_percent": resent_percent(result["counters"]),
                "both_resent_percent": resent_percent(result["counters"], totals["counters"])}
    name = f"skua-perf {link}" + f", {peers} peers" * (peers > 1)
    return Stack(name, run, link_obstacle(link))


def resent_percent(*counters: Figures) -> float:
    resent, sent = (sum(end[name] for end in counters)
                    for name in ("packets_resent", "packets_sent"))
    return 100 * resent / sent


def inspection_cost() -> Stack:
    def run(bench: Bench, trials: list[str]) -> Results:
        program = str(bench.build / "bench" / "micro" / "inspection-cost")
        output = bench.finish(bench.start(CLIENT, bench.pinned(CLIENT, [program], {})))
        yield trials[0], json.loads(output.splitlines()[-1])
    return Stack("skua memif", run, settles=True)


def conda_libfabric() -> tuple[Path, str]:
    """The folder of libfabric 2.x, and the obstacle if it is not there."""
    prefix = os.environ.get("SKUA_CONDA_PREFIX", "")
    library = Path(prefix, "lib")
    found = prefix and (library / "libfabric.so.1").exists()
    return library, "" if found else "SKUA_CONDA_PREFIX names no conda-forge libfabric"


def shm2() -> Stack:
    library, obstacle = conda_libfabric()
    return replace(provider("shm", library), name="shm 2.x", obstacle=obstacle)
