"""Reads callgrind's dumps, and divides their instructions among the layers."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

# Dumps must be written with these.
OPTIONS = ["--tool=callgrind", "--collect-atstart=no", "--compress-strings=no", "--compress-pos=no",
           "--dump-instr=yes"]


def layer_of(library: str) -> str:
    name = Path(library).name
    for prefix, layer in (("libskua-dpdk", "wrapper"), ("libskua", "skua"), ("librte_", "dpdk"),
                          ("counted-", "bench")):
        if name.startswith(prefix):
            return layer
    return "system"


@dataclass
class Batch:
    """One dump, which the program labelled with a case and the messages that it covers."""

    file: Path
    case: str
    messages: int
    total: int
    own: Counter[tuple[str, str]]  # By layer and function, without what it calls.
    calls: Counter[tuple[str, str]]  # By calling and called layer, with all that those call.

    def layers(self) -> dict[str, int]:
        """Instructions for each message. Each layer pays for its own calls of libc."""
        inside = self.calls["bench", "skua"] - self.calls["skua", "bench"]
        driver = self.calls["skua", "wrapper"]
        dpdk = self.calls["wrapper", "dpdk"] - self.calls["dpdk", "wrapper"]
        counts = {"skua": inside - driver, "wrapper": driver - dpdk, "dpdk": dpdk}
        return {layer: round(count / self.messages) for layer, count in counts.items()}


def read(file: Path) -> Batch | None:
    text = file.read_text()
    found = re.search(r"(?ms)Client Request: (\w+) (\d+)$.*^totals: (\d+)", text)
    if not found:
        return None
    batch = Batch(file, found[1], int(found[2]), int(found[3]), Counter(), Counter())
    layer, function, called, is_call = "", "", "", False
    for line in text.splitlines():
        key, _, value = line.partition("=")
        if key == "ob":
            layer = layer_of(value)
        elif key == "cob":
            called = layer_of(value)
        elif key == "fn":
            function = value
        elif key == "calls":
            is_call = True
        elif line[:1].isdigit():
            cost = int(line.split()[-1])
            if is_call:
                batch.calls[layer, called or layer] += cost
            else:
                batch.own[layer, function] += cost
            called, is_call = "", False
    return batch
