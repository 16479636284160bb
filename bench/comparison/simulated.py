"""The tables of bench/sim: the shipping protocol in virtual time, the same on every machine.

A program prints all its rows at once, so it runs once, and each stack picks its own.
"""

import csv
import re
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path

from .bench import Bench, RunFailed
from .stacks import Figures, Results, Stack
from .tables import Goal, Metric, Table

TRIAL = "simulated"


def figure(name: str, unit: str, key: str) -> Metric:
    return Metric("simulated", name, unit, TRIAL, key)


@cache
def output_of(build: Path, program: str, *words: str) -> str:
    command = [str(build / "bench" / "sim" / program), *words]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode != 0:
        raise RunFailed(f"{program}: {run.stderr.strip()}")
    return run.stdout


def numbers_after(start: str, text: str) -> list[float]:
    """Those in the rest of the line that begins with these words."""
    found = re.search(rf"(?m)^{start.replace(' ', ' +')} (.*)", text)
    if not found:
        raise RunFailed(f"the simulator printed no row '{start}'")
    return [float(word) for word in re.findall(r"[\d.]+", found[1])]


def case(name: str, read: Callable[[Path], Figures]) -> Stack:
    def run(bench: Bench, _trials: list[str]) -> Results:
        yield TRIAL, read(bench.build)
    return Stack(f"skua, {name}", run)


def table(name: str, title: str, stacks: list[Stack], metrics: list[Metric],
          goals: list[Goal]) -> Table:
    return Table(name, f"{title}, simulated", "", stacks, metrics, goals, one_core=True,
                 simulated=True)


def congestion() -> Table:
    def point(name: str, curve: str, x: int) -> Stack:
        def read(build: Path) -> Figures:
            rows = csv.DictReader(output_of(build, "sim_congestion").splitlines())
            row = next(row for row in rows if (row["curve"], row["x"]) == (curve, str(x)))
            return {key: float(value) for key, value in row.items() if key != "curve"}
        return case(name, read)

    eager = [point(f"{count} senders of 16 KiB", "eager_incast", count) for count in (100, 200)]
    fairness = figure("Jain's fairness", "of 1", "fairness")
    return table(
        "congestion", "A full link of 100 Gb/s",
        [point("one flow", "incast", 1), point("one flow, 1% loss", "loss", 1),
         point("100 senders of 4 MiB", "incast", 100), *eager],
        [figure("Payload", "Gb/s", "link_percent"), figure("Resent", "%", "resent_percent"),
         fairness, figure("64 B one way, p99", "µs", "p99_us")],
        [Goal(stack.name, fairness, None, 0.9) for stack in eager])


def consumers() -> Table:
    sizes = [figure(name, "bytes per byte", str(size))
             for name, size in (("256 B", 256), ("4 KiB", 4096))]

    def senders(count: int, streams: str) -> Stack:
        def read(build: Path) -> Figures:
            text = output_of(build, "sim_isolation", "consumers")
            return {size.figure: numbers_after(f"{count} {streams} {size.figure}", text)[0]
                    for size in sizes}
        return case(f"{count:,} sending" + ", with no streams" * (streams == "no"), read)

    stacks = [senders(count, streams) for streams in ("yes", "no") for count in (1, 8, 1000)]
    return table("consumers", "What is sent for each byte that a slow consumer takes", stacks,
                 sizes, [Goal(stack.name, size, None, 1.2) for stack in stacks for size in sizes])


def neighbours() -> Table:
    counts = [figure(f"Rate beside {count:,}", "of its rate alone", str(count))
              for count in (1, 30, 1000)]

    def beside(name: str, kind: str) -> Stack:
        def read(build: Path) -> Figures:
            text = output_of(build, "sim_isolation", "neighbours")
            return {count.figure: min(numbers_after(f"{kind} {count.figure}", text))
                    for count in counts}
        return case(f"beside {name}", read)

    stacks = [beside("slow links", "slow link"), beside("rare pollers", "rare poller"),
              beside("hoarders", "hoarder"), beside("dead peers", "dead")]
    return table("neighbours", "A healthy peer beside bad ones", stacks, counts,
                 [Goal(stack.name, count, None, 0.7) for stack in stacks for count in counts])


def urgent() -> Table:
    loads = [figure(f"Load {load}", "times the idle round trip", load)
             for load in ("one way", "from a faster link", "both ways")]

    def sent_as(name: str, row: str) -> Stack:
        def read(build: Path) -> Figures:
            text = output_of(build, "sim_isolation", "urgent")
            return {load.figure: numbers_after(f"{row} {load.figure}", text)[3] for load in loads}
        return case(name, read)

    hurried = [sent_as("urgent", "urgent one queue"),
               sent_as("urgent, served first by the switch", "urgent two queues")]
    return table("urgent", "The p99 of a small round trip behind a backlog",
                 [sent_as("normal", "normal one queue"), *hurried], loads,
                 [Goal(stack.name, load, None, 3) for stack in hurried for load in loads])


def fabric() -> Table:
    last = figure("Last flow", "µs", "last")
    slowdown = figure("Slowdown", "times a lone flow", "ratio")
    payload = figure("Payload", "Gb/s", "link")

    def flows(name: str, scenario: str, paths: int) -> Stack:
        def read(build: Path) -> Figures:
            row = numbers_after(f"{scenario} {paths}", output_of(build, "sim_fabric", scenario))
            return {"last": row[0], "ratio": row[3], "link": row[5]}
        return case(f"{name}, {'sprayed' if paths > 1 else 'one path'}", read)

    stacks = [flows(name, scenario, paths) for name, scenario in (
        ("one flow", "lone"), ("permutation", "permutation"), ("slowed links", "slowed"),
        ("incast", "incast")) for paths in (128, 1)]
    return table("fabric", "Flows of 2 MB on a fat tree of 128 hosts", stacks,
                 [last, slowdown, payload],
                 [Goal("skua, permutation, sprayed", slowdown, None, 1.2),
                  Goal("skua, slowed links, sprayed", slowdown, None, 2.65),
                  Goal("skua, incast, sprayed", payload, None, 95)])
