"""The block table: skua-blk beside nbdkit over TCP, both in RAM. A trial is "BYTES:DEPTH"."""

import json
from dataclasses import replace

from .bench import CLIENT, SERVER, Bench, Side
from .stacks import Figures, Results, Stack, device, link_obstacle, skua, tool_obstacle
from .tables import BANDWIDTH, Goal, Metric, Table

VOLUME = "256M"
PORT = 7000

LATENCY = Metric("latency", "4 KiB read, depth 1", "µs", "4096:1", "p50_us")
IOPS = Metric("rate", "4 KiB reads, depth 32", "thousand/s", "4096:32", "thousand_per_s")
LARGE = Metric("bandwidth", "128 KiB reads, depth 8", "GB/s", "131072:8", "gb_per_s")


def figures(trial: str, iops: float, p50_us: float) -> tuple[str, Figures]:
    return trial, {"p50_us": p50_us, "thousand_per_s": iops / 1e3,
                   "gb_per_s": iops * int(trial.split(":")[0]) / 1e9}


def skua_blk(bench: Bench, link: str, side: Side, *words: str) -> list[str]:
    return bench.pinned(side, [str(bench.build / "apps" / "skua-blk"), *words,
                               "--device", device(link, side, bench)], {})


def start_target(bench: Bench, link: str) -> str:
    server = bench.start(SERVER, skua_blk(bench, link, SERVER, "serve", "--listen", f":{PORT}",
                                          "--ram", VOLUME))
    bench.wait_until(lambda: "Listening on " in server.output())
    return server.output().split("Listening on ")[1].split()[0]


def start_nbdkit(bench: Bench, side: Side, *words: str) -> None:
    ready = bench.scratch / "nbdkit.pid"
    bench.start(side, bench.pinned(side, ["nbdkit", "-f", "-P", str(ready), *words], {}))
    bench.wait_until(ready.exists)


def run_fio(bench: Bench, uri: str, trials: list[str]) -> Results:
    """Fills the volume first, since a hole is quicker to read than data."""
    file = bench.scratch / "fio.json"
    command = ["fio", "--ioengine=nbd", f"--uri={uri}", f"--size={VOLUME}", "--stonewall",
               "--lat_percentiles=1", "--output-format=json", f"--output={file}",
               "--name=fill", "--rw=write", "--bs=1M", "--iodepth=4"]
    for trial in trials:
        size, depth = trial.split(":")
        command += [f"--name={trial}", "--rw=randread", f"--bs={size}", f"--iodepth={depth}",
                    "--norandommap", "--time_based", f"--runtime={bench.duration_s * 1e3:.0f}ms",
                    f"--ramp_time={bench.duration_s * 250:.0f}ms"]
    bench.finish(bench.start(CLIENT, bench.pinned(CLIENT, command, {})))
    for trial, job in zip(trials, json.loads(file.read_text())["jobs"][1:]):
        read = job["read"]
        yield figures(trial, read["iops"], read["lat_ns"]["percentile"]["50.000000"] / 1e3)


def native(link: str) -> Stack:
    def run(bench: Bench, trials: list[str]) -> Results:
        target, file = start_target(bench, link), bench.scratch / "result.json"
        for trial in trials:
            size, depth = trial.split(":")
            bench.finish(bench.start(CLIENT, skua_blk(
                bench, link, CLIENT, "bench", "--connect", target, "--json", str(file),
                "--block-size", size, "--depth", depth, *(["--fill"] if trial == trials[0] else []),
                "--duration", f"{bench.duration_s}s", "--warm-up", f"{bench.duration_s / 4}s")))
            result = json.loads(file.read_text())
            yield figures(trial, result["iops"], result["latency_us"]["p50"])
    return Stack(f"skua-blk {link}", run, link_obstacle(link))


def plugin(link: str) -> Stack:
    """fio and nbdkit share the client's core, and meet on a Unix socket."""
    def run(bench: Bench, trials: list[str]) -> Results:
        target, socket = start_target(bench, link), bench.scratch / "nbd"
        start_nbdkit(bench, CLIENT, "-U", str(socket),
                     str(bench.build / "apps" / "nbdkit-skua-plugin.so"),
                     f"target={target}", f"device={device(link, CLIENT, bench)}")
        return run_fio(bench, f"nbd+unix://?socket={socket}", trials)
    return Stack(f"fio, plugin, skua-blk {link}", run, nbd_obstacle() or link_obstacle(link))


def nbd_over_tcp() -> Stack:
    def run(bench: Bench, trials: list[str]) -> Results:
        start_nbdkit(bench, SERVER, "-i", SERVER.address, "-p", str(PORT), "memory", VOLUME)
        return run_fio(bench, f"nbd://{SERVER.address}:{PORT}", trials)
    return Stack("fio, nbdkit on TCP", run, nbd_obstacle())


def nbd_obstacle() -> str:
    return tool_obstacle("nbdkit") or tool_obstacle("fio")


def block() -> Table:
    links = ("xdp", "memif", "udp")
    theirs, plugins = nbd_over_tcp(), [plugin(link) for link in ("xdp", "memif")]
    ours = {link: native(link) for link in links}
    tagged = {link: replace(skua(link), name=f"skua {link}, tagged") for link in links}
    targets = [*ours.values(), *plugins, theirs]
    return Table(
        "block", "Random reads from a block target in RAM", "veth_pair",
        [*targets, *tagged.values()], [LATENCY, IOPS, LARGE, BANDWIDTH],
        [Goal(ours["xdp"].name, LATENCY, (theirs.name,), 0.7),
         Goal(ours["memif"].name, IOPS, (theirs.name,), 5),
         *(Goal(ours[link].name, LARGE, (tagged[link].name,), 0.8, BANDWIDTH) for link in links),
         *(Goal(stack.name, metric, (theirs.name,))
           for stack in plugins for metric in (LATENCY, IOPS))],
        duration_s=0.3,
        only={**{stack.name: [LATENCY, IOPS, LARGE] for stack in targets},
              **{stack.name: [BANDWIDTH] for stack in tagged.values()}})
