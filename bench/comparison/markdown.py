"""Turns samples into Markdown: the medians, then the ratios beside their goals."""

import os
import platform
import re
from pathlib import Path

from .measure import Samples
from .tables import Goal, Metric, Table

# Bandwidth may fall to this share from one size to the next.
LEAST_STEP = 0.8


def number(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 999.5 else f"{value:.3g}"


def grid(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def heading(metric: Metric) -> str:
    return f"{metric.name}, {metric.unit}"


def medians(table: Table, samples: Samples) -> str:
    stacks = list(filter(samples.rounds.get, (stack.name for stack in table.stacks)))
    if table.sizes:
        return grid(["Size; GB/s", *stacks], [
            [metric.name, *(number(samples.median(stack, metric)) for stack in stacks)]
            for metric in table.metrics])
    return grid(["Stack", *map(heading, table.metrics)], [
        [stack, *(number(samples.median(stack, metric)) for metric in table.metrics)]
        for stack in stacks])


def verdict(value: float, bound: float | None, at_most: bool, unit: str) -> list[str]:
    if bound is None:
        return [number(value) + unit, "", ""]
    met = value <= bound if at_most else value >= bound
    return [number(value) + unit, f"at {'most' if at_most else 'least'} {bound:g}{unit}",
            "met" if met else "missed"]


def goal_row(goal: Goal, samples: Samples) -> list[str] | None:
    metric = goal.metric
    ours = samples.median(goal.stack, metric)
    divisor, against, unit = 1.0, "", f" {metric.unit}"
    if isinstance(goal.against, tuple):
        known = [(value, stack) for stack in goal.against
                 if (value := samples.median(stack, goal.their_metric or metric))]
        if not known:
            return None
        divisor, against = min(known) if metric.lower_is_better else max(known)
        against += f", best of {len(known)}" if len(goal.against) > 1 else ""
        against += f": {goal.their_metric.name}" if goal.their_metric else ""
        unit = "x"
    elif goal.against is not None:
        divisor, against, unit = goal.against, f"{goal.against} {metric.unit}", "x"
    if ours is None:
        return None
    return [goal.stack, metric.name, against,
            *verdict(ours / divisor, goal.bound, metric.lower_is_better, unit)]


def steepest_step(stack: str, table: Table, samples: Samples) -> list[str] | None:
    """The worst fall of a sweep, less any part of it that the floor on that link shares."""
    def step(name: str, small: Metric, large: Metric) -> float | None:
        before, after = samples.median(name, small), samples.median(name, large)
        return after / before if before and after else None

    steps = [(ours / min(step(stack.replace("skua", "floor"), *pair) or 1, 1), pair)
             for pair in zip(table.metrics, table.metrics[1:]) if (ours := step(stack, *pair))]
    if not steps:
        return None
    worst, (small, large) = min(steps, key=lambda entry: entry[0])
    return [stack, f"Worst step: {large.name}", small.name, *verdict(worst, LEAST_STEP, False, "x")]


def machine() -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    facts = dict(re.findall(r"(?m)^(model name|cpu family)\s*: (.*)", cpu))
    kind = "a virtual machine" if " hypervisor" in cpu else "a machine"
    return (f"{kind} with {os.cpu_count()} cores of {facts['model name']} "
            f"(family {facts['cpu family']}), Linux {platform.release().split('-')[0]}")


def render(table: Table, samples: Samples, rounds: int) -> str:
    rows = [goal_row(goal, samples) for goal in table.goals]
    if table.sizes:
        rows += [steepest_step(name, table, samples) for name in samples.rounds if "skua" in name]
    parts = [medians(table, samples)]
    if any(rows):
        parts.append(grid(["Stack", "Figure", "Against", "Result", "Goal", ""],
                          [row for row in rows if row]))
    source = "in the simulator" if table.simulated else f"medians of {rounds} rounds on {machine()}"
    notes = [f"`bench/compare {table.name}`: {source}."]
    notes += [f"Skipped {stack.name}: {stack.obstacle}."
              for stack in table.stacks if stack.obstacle]
    notes += [f"{stack} failed in {reason}." for stack, reason in samples.failures.items()]
    notes += [f"A figure of {stack} is not like the others: its cores were never in place."
              for stack in samples.never_placed()]
    return "\n\n".join([*parts, "\n".join(notes)]) + "\n"
