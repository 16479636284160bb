"""Draws a table: a panel of bars for each metric, or one curve for each stack of a sweep."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from .markdown import number
from .measure import Samples
from .tables import Table


def colour(stack: str) -> str:
    colours = {"skua": "#1f6fb2", "release": "#9cc3e4", "floor": "#444444"}
    return next((colours[word] for word in colours if word in stack.lower()), "#b8b8b8")


def draw_bars(table: Table, samples: Samples) -> Any:
    stacks = [stack.name for stack in table.stacks if samples.rounds.get(stack.name)]
    figure = Figure((2 + 2.4 * len(table.metrics), 1.2 + 0.3 * len(stacks)), layout="constrained")
    panels = figure.subplots(1, len(table.metrics), sharey=True, squeeze=False)[0]
    for panel, metric in zip(panels, table.metrics):
        for row, stack in enumerate(stacks):
            if (median := samples.median(stack, metric)) is None:
                continue
            # The whisker spans all rounds.
            least, most = min(samples.values(stack, metric)), max(samples.values(stack, metric))
            panel.barh(row, median, 0.7, color=colour(stack), ecolor="#e08a1e",
                       xerr=[[median - least], [most - median]])
            panel.annotate(number(median), (most, row), (3, 0), textcoords="offset points",
                           va="center")
        panel.margins(x=0.25)
        panel.set_title(metric.name, fontsize=9)
        better = "lower" if metric.lower_is_better else "higher"
        panel.set_xlabel(f"{metric.unit}; {better} is better")
    panels[0].set_yticks(range(len(stacks)), stacks)
    panels[0].invert_yaxis()
    return figure


def draw_curves(table: Table, samples: Samples) -> Any:
    figure = Figure((8, 4.5), layout="constrained")
    panel = figure.subplots()
    for stack in samples.rounds:
        panel.loglog(table.sizes, [samples.median(stack, metric) for metric in table.metrics],
                     "--" if "floor" in stack else ".-", label=stack)
    panel.set_xticks(table.sizes[::2], [metric.name for metric in table.metrics[::2]])
    panel.tick_params(axis="x", which="minor", bottom=False)
    panel.set_ylabel(table.metrics[0].unit)
    panel.grid(alpha=0.3)
    panel.legend()
    return figure


def draw(table: Table, samples: Samples, files: list[Path]) -> None:
    matplotlib.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "skua",
                                "axes.spines.top": False, "axes.spines.right": False})
    figure = (draw_curves if table.sizes else draw_bars)(table, samples)
    figure.suptitle(table.title)
    for file in files:
        figure.savefig(file, metadata={"Date": None} if file.suffix == ".svg" else None)
