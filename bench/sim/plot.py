"""Draws the table that sim_congestion prints.

Usage: plot.py FOLDER <TABLE
"""

import csv
import sys
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


@dataclass
class Curve:
    title: str
    axis: str


CURVES = {
    "incast": Curve("Many senders into one link", "Senders"),
    "loss": Curve("One flow under random loss", "Loss in each direction, %"),
    "round_trip": Curve("One flow on a long path", "Round trip, µs"),
}


def draw(curve: Curve, rows: list[dict[str, str]], path: Path) -> None:
    def column(name: str) -> list[float]:
        return [float(row[name]) for row in rows]

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    figure.suptitle(f"{curve.title} (simulated: 100 Gb/s, MTU 4096, 4 MiB messages)")
    shares, latency = figure.subplots(1, 2)
    x = column("x")
    shares.plot(x, column("link_percent"), "o-", label="Payload, of the link")
    shares.plot(x, column("resent_percent"), "s-", label="Packets resent")
    shares.set(ylabel="%", ylim=(-3, 103))
    latency.plot(x, column("p99_us"), "o-", label="p99 under load")
    latency.plot(x, column("median_us"), "s-", label="Median under load")
    latency.plot(x, column("idle_us"), "k--", label="Idle")
    latency.set(ylabel="One 64 B message, one way, µs", ylim=(0, 1.1 * max(column("p99_us"))))
    for axes in (shares, latency):
        axes.set(xlabel=curve.axis, xscale="log")
        axes.set_xticks(x, [row["x"] for row in rows])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    # The same table gives the same files.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "skua"})
    rows = list(csv.DictReader(sys.stdin))
    for name, curve in CURVES.items():
        path = Path(sys.argv[1]) / f"sim-{name.replace('_', '-')}.svg"
        draw(curve, [row for row in rows if row["curve"] == name], path)


if __name__ == "__main__":
    main()
