"""The block table: skua-blk beside nbdkit over TCP. A trial of reads is "BYTES:DEPTH".

A ratio with nbdkit has the same client program on both sides.
"""

import json
import os
from pathlib import Path

from .bench import CLIENT, SERVER, Bench, RunFailed, Side
from .stacks import Figures, Results, Stack, device, link_obstacle, run_pair, tool_obstacle
from .tables import Goal, Metric, Table

VOLUME = "256M"
PORT = 7000
SPARSE_BYTES, DATA_OFFSET, DATA_BYTES = 4 << 30, 3 << 30, 1 << 20

LATENCY = Metric("latency", "4 KiB read, depth 1", "µs", "4096:1", "p50_us")
IOPS = Metric("rate", "4 KiB reads, depth 32", "thousand/s", "4096:32", "thousand_per_s")
LARGE = Metric("bandwidth", "128 KiB reads, depth 8", "GB/s", "131072:8", "gb_per_s")
TAGGED = Metric("bandwidth", "128 KiB messages", "GB/s", "stream:131072", "gb_per_s")
COPY = Metric("latency", "Sparse copy", "ms", "copy", "ms")


def figures(trial: str, iops: float, p50_us: float) -> tuple[str, Figures]:
    return trial, {"p50_us": p50_us, "thousand_per_s": iops / 1e3,
                   "gb_per_s": iops * int(trial.split(":")[0]) / 1e9}


def skua_blk(bench: Bench, link: str, side: Side, *words: str) -> list[str]:
    return bench.pinned(side, [str(bench.build / "apps" / "skua-blk"), *words,
                               "--device", device(link, side, bench)], {})


def start_target(bench: Bench, link: str, *volume: str) -> str:
    server = bench.start(SERVER, skua_blk(bench, link, SERVER, "serve", "--listen", f":{PORT}",
                                          *(volume or ("--ram", VOLUME))))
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
    report = "{" + file.read_text().partition("{")[2]  # fio may put notices first.
    for trial, job in zip(trials, json.loads(report)["jobs"][1:]):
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


def run_nbdcopy(bench: Bench, uri: str) -> Results:
    """The whole of the program's time, with its start and its connection."""
    copy = bench.scratch / "copy"
    timed = ["bash", "-c", 'TIMEFORMAT=%3R; time nbdcopy "$@"', "bash", uri, str(copy)]
    output = bench.finish(bench.start(CLIENT, bench.pinned(CLIENT, timed, {"LC_ALL": "C"})))
    if copy.stat().st_size != SPARSE_BYTES or data_of(copy) != data_of(bench.scratch / "disk"):
        raise RunFailed("the copy differs from the volume")
    yield COPY.trial, {"ms": float(output.split()[-1]) * 1e3}


def sparse_file(bench: Bench) -> str:
    with (bench.scratch / "disk").open("wb") as file:
        file.truncate(SPARSE_BYTES)
        file.seek(DATA_OFFSET)
        file.write(os.urandom(DATA_BYTES))
    return file.name


def data_of(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(DATA_OFFSET)
        return file.read(DATA_BYTES)


def start_plugin(bench: Bench, link: str, *volume: str) -> str:
    """nbdkit shares the client's core, and meets it on a Unix socket."""
    target, socket = start_target(bench, link, *volume), bench.scratch / "nbd"
    start_nbdkit(bench, CLIENT, "-U", str(socket),
                 str(bench.build / "apps" / "nbdkit-skua-plugin.so"),
                 f"target={target}", f"device={device(link, CLIENT, bench)}")
    return f"nbd+unix://?socket={socket}"


def start_tcp(bench: Bench, *words: str) -> str:
    start_nbdkit(bench, SERVER, "-i", SERVER.address, "-p", str(PORT), *words)
    return f"nbd://{SERVER.address}:{PORT}"


def plugin(link: str) -> Stack:
    return Stack(f"fio, plugin, skua-blk {link}",
                 lambda bench, trials: run_fio(bench, start_plugin(bench, link), trials),
                 nbd_obstacle("fio") or link_obstacle(link))


def nbd_over_tcp() -> Stack:
    return Stack("fio, nbdkit on TCP",
                 lambda bench, trials: run_fio(bench, start_tcp(bench, "memory", VOLUME), trials),
                 nbd_obstacle("fio"))


def nbd_alone() -> Stack:
    """What is left of the plugin's rows with no network and no target."""
    def run(bench: Bench, trials: list[str]) -> Results:
        socket = bench.scratch / "nbd"
        start_nbdkit(bench, CLIENT, "-U", str(socket), "null", VOLUME)
        return run_fio(bench, f"nbd+unix://?socket={socket}", trials)
    return Stack("fio, nbdkit's null plugin", run, nbd_obstacle("fio"))


def copies() -> list[Stack]:
    def ours(bench: Bench, _: list[str]) -> Results:
        return run_nbdcopy(bench, start_plugin(bench, "udp", "--file", sparse_file(bench)))

    def theirs(bench: Bench, _: list[str]) -> Results:
        return run_nbdcopy(bench, start_tcp(bench, "file", sparse_file(bench)))
    return [Stack("nbdcopy, plugin, skua-blk udp", ours, nbd_obstacle("nbdcopy")),
            Stack("nbdcopy, nbdkit on TCP", theirs, nbd_obstacle("nbdcopy"))]


def tagged(link: str) -> Stack:
    """Messages from as much memory as the volume has, so that neither stays in the cache."""
    def run(bench: Bench, trials: list[str]) -> Results:
        return run_pair(bench, trials, "fabric-bench", lambda side: (
            ["--working-set", VOLUME], {"FI_SKUA_DEVICE": device(link, side, bench)}))
    return Stack(f"skua {link}, tagged", run, link_obstacle(link), settles=True)


def nbd_obstacle(client: str) -> str:
    return tool_obstacle("nbdkit") or tool_obstacle(client)


def block() -> Table:
    links = ("xdp", "memif", "udp")
    theirs, plugins = nbd_over_tcp(), [plugin(link) for link in links]
    ours, messages = [native(link) for link in links], [tagged(link) for link in links]
    our_copy, their_copy = copies()
    floor = nbd_alone()
    targets = [*ours, *plugins, floor, theirs]
    return Table(
        "block", "Random reads from a block target in RAM, and a sparse copy", "veth_pair",
        [*targets, *messages, our_copy, their_copy], [LATENCY, IOPS, LARGE, TAGGED, COPY],
        [*(Goal(stack.name, metric, (theirs.name,), bound)
           for stack in plugins for metric, bound in ((LATENCY, None), (IOPS, 0.8))),
         Goal(floor.name, IOPS, (theirs.name,)),
         *(Goal(reads.name, LARGE, (sends.name,), 0.9 if link == "memif" else 0.8, TAGGED)
           for link, reads, sends in zip(links, ours, messages)),
         Goal(our_copy.name, COPY, None, 1000),
         Goal(our_copy.name, COPY, (their_copy.name,))],
        duration_s=0.3,
        only={**{stack.name: [LATENCY, IOPS, LARGE] for stack in targets},
              **{stack.name: [TAGGED] for stack in messages},
              our_copy.name: [COPY], their_copy.name: [COPY]})
