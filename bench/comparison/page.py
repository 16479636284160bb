"""doc/performance.md: which figures answer each of its questions, and how they get there."""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from . import block, calls, markdown, packets, paths, spdk
from .bench import SOURCE
from .measure import Samples
from .stacks import Stack
from .tables import BANDWIDTH, LATENCY, MEAN, P99, PING_PONGS, RATE, Metric, Table

PAGE = SOURCE / "doc" / "performance.md"
SIZES = ("64 B", "1 KiB", "16 KiB", "64 KiB", "1 MiB", "8 MiB")


@dataclass(frozen=True)
class Cell:
    table: str
    stack: str
    metric: Metric


@dataclass(frozen=True)
class Question:
    name: str
    title: str
    rows: dict[str, list[Cell | None]]

    def cells(self) -> list[Cell]:
        return [cell for row in self.rows.values() for cell in row if cell]

    def tables(self) -> list[str]:
        return list(dict.fromkeys(cell.table for cell in self.cells()))


def rows(table: str, metrics: list[Metric], stacks: dict[str, str]) -> dict[str, list[Cell | None]]:
    return {label: [Cell(table, stack, metric) for metric in metrics]
            for label, stack in stacks.items()}


def whole(table: Table) -> Question:
    labels = {stack.name.replace("skua", "Skua"): stack.name for stack in table.stacks}
    return Question(table.name, table.title, rows(table.name, table.metrics, labels))


def questions(tables: dict[str, Table]) -> list[Question]:
    usual = [LATENCY, P99, RATE, BANDWIDTH]
    three = [LATENCY, RATE, BANDWIDTH]
    reads = [block.LATENCY, block.IOPS, block.LARGE]
    return [
        Question("network", "Two network namespaces on a veth pair", rows("veth", usual, {
            "Skua on xdp": "skua xdp", "The floor on xdp": "floor xdp", "Skua on udp": "skua udp",
            "UCX over TCP": "ucx tcp", "libfabric's tcp": "tcp;ofi_rxm",
            "libfabric's rxd": "udp;ofi_rxd"})),
        Question("floor", "Two processes on a memif wire", rows("memif", usual, {
            "Skua": "skua memif", "Skua, a completion each": "skua memif, completions",
            "Skua, a frame each": "skua memif, coalescing off", "The floor": "floor memif"})),
        Question("host", "Two processes on one host", rows("host", three, {
            "Skua": "skua", "libfabric's shm": "shm 2.x", "UCX": "ucx sm"})),
        Question("sweep", "Bandwidth by message size", rows(
            "sweep", [metric for metric in tables["sweep"].metrics if metric.name in SIZES],
            {"Skua on memif": "skua memif", "The floor on memif": "floor memif",
             "Skua on xdp": "skua xdp", "The floor on xdp": "floor xdp", "Skua on udp": "skua udp",
             "libfabric's tcp": "tcp;ofi_rxm"})),
        Question("mpi", "NetPIPE on Open MPI", {
            **rows("mpi", PING_PONGS, {"Veth: Skua on xdp": "Open MPI on skua xdp",
                                       "Veth: Skua on udp": "Open MPI on skua udp",
                                       "Veth: Open MPI's TCP": "Open MPI on its tcp"}),
            **rows("host", PING_PONGS, {"One host: Skua": "Open MPI on skua",
                                        "One host: vader": "Open MPI on its shared memory"})}),
        Question("calls", "Calls of 64 bytes each way", rows(
            "calls", [calls.ROUND_TRIP, calls.RATE],
            {"Skua on memif": "skua memif, calls",
             "Skua on memif, active messages": "skua memif, active messages",
             "Skua on udp": "skua udp, calls", "gRPC, polling": "gRPC, polling",
             "gRPC, blocking": "gRPC, blocking"})),
        Question("keys", "With a key, beside clear text and TLS", rows("keys", three, {
            **{f"Skua on {link}, {text}": f"skua {link}{suffix}" for link in ("memif", "xdp", "udp")
               for text, suffix in (("keyed", ", keyed"), ("clear", ""))},
            "TLS 1.3": "TLS 1.3", "TLS 1.3, records gathered": "TLS 1.3, records gathered"})),
        Question("loss", "Across a bridge that drops at random", rows("loss", [MEAN, BANDWIDTH], {
            f"{label}, {percent}% loss": f"{stack}, {percent}% loss" for label, stack in (
                ("Skua on udp", "skua udp"), ("libfabric's tcp", "tcp;ofi_rxm"),
                ("libfabric's rxd", "udp;ofi_rxd")) for percent in (0, 1, 5)})),
        whole(tables["congestion"]),
        Question("peers", "One peer and a thousand", {
            f"Skua, {label}": [Cell("peers", "skua memif, coalescing off" + suffix, RATE), *(
                Cell("crowd", "skua-perf udp" + suffix, metric)
                for metric in tables["crowd"].metrics)]
            for label, suffix in (("one peer", ""), ("1,000 peers", ", 1000 peers"))}),
        whole(tables["neighbours"]),
        whole(tables["urgent"]),
        Question("paths", tables["paths"].title, rows("paths", [paths.GOODPUT, paths.GAP], {
            "Skua, one rail": "skua udp, one rail", "Skua, two rails": "skua udp, two rails",
            "Skua, the first rail goes silent": "skua udp, rail 0 goes silent",
            "Skua, four uplinks, one path": "skua udp, four uplinks, one path",
            "Skua, four uplinks, sprayed": f"skua udp, four uplinks, paths={paths.PATHS}"})),
        Question("fabric", tables["fabric"].title, rows("fabric", tables["fabric"].metrics[:2], {
            stack.name.replace("skua", "Skua"): stack.name for stack in tables["fabric"].stacks
            if "incast" not in stack.name})),
        Question("storage", "Random reads from a volume in RAM", {
            **rows("block", reads, {
                **{f"skua-blk on {link}": f"skua-blk {link}" for link in ("memif", "xdp", "udp")},
                "fio, Skua's plugin on udp": "fio, plugin, skua-blk udp",
                "fio, nbdkit over TCP": "fio, nbdkit on TCP",
                "fio, nbdkit's null plugin": "fio, nbdkit's null plugin"}),
            **rows("spdk", [spdk.LATENCY, spdk.RATE], {"SPDK, Skua on udp": "bdevperf, skua udp",
                                                       "SPDK, NVMe/TCP": "bdevperf, NVMe/TCP"})}),
        Question("packets", "The packet generator, beside testpmd", {
            f"{label} on {link}": [Cell("packets", sender.format(link), packets.SENT),
                                   Cell("packets", receiver.format(link), packets.RECEIVED)]
            for link in ("memif", "xdp") for label, sender, receiver in (
                ("Skua", "skua {} to testpmd", "skua {} to skua"),
                ("testpmd", "testpmd {}", "testpmd {}"))}),
    ]


def gather(question: Question, saved: dict[str, Samples]) -> tuple[Table, Samples]:
    """The question as a table of its own, whose trials are its columns."""
    first = next(iter(question.rows.values()))
    columns = [replace(cell.metric, trial=str(column), figure="value")
               for column, cell in enumerate(first) if cell]
    samples = Samples({label: {
        str(column): [{"value": value}
                      for value in saved[cell.table].values(cell.stack, cell.metric)]
        for column, cell in enumerate(row) if cell} for label, row in question.rows.items()})
    stacks = [Stack(label, lambda _bench, _trials: iter(())) for label in question.rows]
    return Table(question.name, question.title, "", stacks, columns), samples


def replace_section(name: str, text: str) -> None:
    opening, closing = f"<!-- compare {name} -->\n", "<!-- end -->"
    before, found, rest = PAGE.read_text().partition(opening)
    if not found:
        sys.exit(f"{PAGE} has no line {opening}")
    PAGE.write_text(f"{before}{opening}{text}\n{rest[rest.index(closing):]}")


def is_missing(cell: Cell, table: Table, saved: dict[str, Samples]) -> bool:
    """Some stacks are not asked for every figure."""
    return (cell.metric in table.only.get(cell.stack, table.metrics)
            and not saved.get(cell.table, Samples()).values(cell.stack, cell.metric))


def publish(tables: dict[str, Table], measured: list[str], folder: Path) -> bool:
    """Rewrites each answer that draws on a table just measured, from the samples in `folder`.

    Returns whether it had every figure. An answer that lacks one stays as it is.
    """
    from .plot import draw
    saved = {file.stem: Samples(json.loads(file.read_text())) for file in folder.glob("*.json")}
    is_whole = True
    for question in questions(tables):
        sources = question.tables()
        if not set(sources) & set(measured):
            continue
        if gaps := [cell for cell in question.cells()
                    if is_missing(cell, tables[cell.table], saved)]:
            print(f"'{question.name}' stays as it is: the table {gaps[0].table} has no "
                  f"{gaps[0].metric.name} of {gaps[0].stack}.", file=sys.stderr)
            is_whole = False
            continue
        table, samples = gather(question, saved)
        image = PAGE.parent / "img" / f"{question.name}.svg"
        image.parent.mkdir(exist_ok=True)
        if tables[sources[0]].sizes:
            draw(tables[sources[0]], saved[sources[0]], [image])
        else:
            draw(table, samples, [image])
        rounds = max(len(values) for row in samples.rounds.values() for values in row.values())
        kind = "in the simulator" if tables[sources[0]].simulated else f"medians of {rounds} rounds"
        replace_section(question.name, "\n\n".join([
            f"![{question.title}](img/{image.name})", markdown.medians(table, samples),
            f"`bench/compare {' '.join(sources)}`: {kind}."]))
    replace_section("machine", f"All of it was measured on {markdown.machine()}.")
    return is_whole
