"""Runs a table's stacks in interleaved rounds, and keeps every sample."""

import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass, field, replace

from .bench import Bench, RunFailed, network
from .placement import NEAR_NS, are_cores_placed, await_placement
from .stacks import Figures, Results, Stack
from .tables import Metric, Table

MOST_ATTEMPTS = 4
# Marks the figures of a trial that began or ended with the cores at the wrong distance.
MISPLACED = "misplaced"


class CoresCameNear(Exception):
    """The runs so far, on cores that were apart, cannot be compared with those that follow."""


@dataclass
class Samples:
    # By stack, then by trial: one entry a round.
    rounds: dict[str, dict[str, list[Figures]]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def values(self, stack: str, metric: Metric) -> list[float]:
        """Misplaced trials count only if there are no others."""
        rounds = self.rounds.get(stack, {}).get(metric.trial, [])
        placed = [figures for figures in rounds if MISPLACED not in figures]
        return [figures[metric.figure] for figures in placed or rounds if metric.figure in figures]

    def never_placed(self) -> list[str]:
        """The stacks that have a trial which was misplaced in every round."""
        return [stack for stack, trials in self.rounds.items()
                if any(rounds and all(MISPLACED in figures for figures in rounds)
                       for rounds in trials.values())]

    def median(self, stack: str, metric: Metric) -> float | None:
        values = self.values(stack, metric)
        return statistics.median(values) if values else None


def trials_of(table: Table, stack: Stack) -> list[str]:
    wanted = table.only.get(stack.name, table.metrics)
    return list(dict.fromkeys(metric.trial for metric in table.metrics if metric in wanted))


def run_once(stack: Stack, trials: list[str], bench: Bench) -> Results:
    """Runs again if the cores were moved meanwhile, whatever the figures were."""
    results: list[tuple[str, Figures]] = []
    watched = bench.near_ns and not stack.settles
    try:
        for _ in range(MOST_ATTEMPTS):
            results.clear()
            if watched:
                await_placement(bench)
            with bench.run():
                for result in stack.run(bench, trials):
                    results.append(result)
            if not watched or are_cores_placed(bench):
                break
        else:
            results = [(trial, {**figures, MISPLACED: 1}) for trial, figures in results]
    finally:
        yield from results


def measure(table: Table, bench: Bench, rounds: int) -> Samples:
    bench.apart = table.apart
    is_placed = not table.one_core and await_placement(bench)
    if table.apart and not is_placed:
        table.stacks = [replace(stack, obstacle="these two cores share a cache")
                        for stack in table.stacks]
    # Where the cores never come near each other, all runs are alike anyway.
    try:
        return run_rounds(table, bench, rounds, is_placed)
    except CoresCameNear:
        print(f"{table.name}: the cores have come near, so it starts again", file=sys.stderr)
        return run_rounds(table, bench, rounds, True)


def run_rounds(table: Table, bench: Bench, rounds: int, is_placed: bool) -> Samples:
    samples = Samples()
    bench.near_ns = NEAR_NS if is_placed else 0
    trials = {stack.name: trials_of(table, stack) for stack in table.stacks if not stack.obstacle}
    with bench.hosts(table.network):
        for number in range(1 if table.simulated else rounds):
            print(f"{table.name}: round {number + 1} of {rounds}", file=sys.stderr, flush=True)
            # No stack always follows the same one.
            for stack in table.stacks[:: -1 if number % 2 else 1]:
                if not trials.get(stack.name):
                    continue
                results = samples.rounds.setdefault(stack.name, defaultdict(list))
                network(stack.prepare)
                try:
                    for trial, figures in run_once(stack, trials[stack.name], bench):
                        results[trial].append(figures)
                except RunFailed as failure:
                    samples.failures[stack.name] = f"round {number + 1}: {failure}"
                    # What has never given a figure would only use up its time-out again.
                    trials[stack.name] = list(results)
                if not is_placed and not table.one_core and are_cores_placed(bench):
                    raise CoresCameNear
    return samples
