"""The keys and flood tables: what encryption costs, beside clear text and beside TLS."""

import os
import secrets
from pathlib import Path

from .bench import CLIENT, SERVER, Bench
from .stacks import Results, Stack, device, link_obstacle, printed_figures, run_pair, skua
from .tables import BANDWIDTH, LATENCY, RATE, Goal, Metric, Table, trio

MEMORY = Metric("memory", "Idle peer", "bytes", "idle-peers", "bytes")
FLOODS = {"none": "no flood", "no-key": "flood with no key", "wrong-key": "flood with a wrong key",
          "forged": "flood with forged signatures", "right-key": "flood with the key"}


def new_key_file(bench: Bench) -> Path:
    path = bench.scratch / "key"
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        print(secrets.token_hex(32), file=file)
    return path


def keyed(link: str) -> Stack:
    def run(bench: Bench, trials: list[str]) -> Results:
        key_file = new_key_file(bench)
        return run_pair(bench, trials, "fabric-bench", lambda side: (
            [], {"FI_SKUA_DEVICE": f"{device(link, side, bench)},key_file={key_file}"}))
    return Stack(f"skua {link}, keyed", run, link_obstacle(link), settles=True)


def tls(gathers: bool) -> Stack:
    def run(bench: Bench, trials: list[str]) -> Results:
        options = ["--source", SERVER.address] + ["--write-buffer", "0"] * (not gathers)
        return run_pair(bench, trials, "tls-bench", lambda side: (options, {}))
    return Stack("TLS 1.3" + ", records gathered" * gathers, run, settles=True)


def simulated(kind: str) -> Stack:
    def run(bench: Bench, trials: list[str]) -> Results:
        command = [str(bench.build / "bench" / "sim" / "sim_scale"), kind]
        return printed_figures(bench.finish(bench.start(CLIENT, bench.pinned(CLIENT, command, {}))))
    return Stack("skua simulated" + ", keyed" * (kind == "keyed"), run, settles=True)


def flooded(kind: str) -> Stack:
    def run(bench: Bench, trials: list[str]) -> Results:
        options = ["--key-file", str(new_key_file(bench)), "--flood", kind]
        return run_pair(bench, trials, "flood-bench", lambda side: (
            [*options, "--device", device("udp", side, bench)], {}))
    return Stack(f"skua udp, {FLOODS[kind]}", run, settles=True)


def keys() -> Table:
    links = [stack for link in ("memif", "xdp", "udp") for stack in (keyed(link), skua(link))]
    theirs, gathered = tls(gathers=False), tls(gathers=True)
    best = theirs.name, gathered.name
    crowds = [simulated("keyed"), simulated("clear")]
    return Table(
        "keys", "With a key, beside clear text and beside TLS", "veth_pair",
        [*links, theirs, gathered, *crowds], [LATENCY, RATE, BANDWIDTH, MEMORY],
        [*trio("skua memif, keyed", ("skua memif",), 1.4, 0.6, None),
         *trio("skua xdp, keyed", ("skua xdp",), 1.1, None, None),
         *trio("skua udp, keyed", ("skua udp",), None, None, None),
         *trio("skua xdp, keyed", (theirs.name,), 0.5, None),
         Goal("skua xdp, keyed", BANDWIDTH, best),
         *trio("skua udp, keyed", (theirs.name,), None, None),
         Goal("skua udp, keyed", BANDWIDTH, best, 1),
         Goal(crowds[0].name, MEMORY, None, 768)],
        only={**{stack.name: [LATENCY, RATE, BANDWIDTH] for stack in (*links, theirs)},
              gathered.name: [BANDWIDTH],
              **{stack.name: [MEMORY] for stack in crowds}})


def flood() -> Table:
    calm, *floods = map(flooded, FLOODS)
    conditions = [Metric("rate", name, unit, RATE.trial, figure) for name, unit, figure in (
        ("Flood", "thousand packets/s", "flood_thousand_per_s"),
        ("Server's X25519", "handshakes/s", "agreements_per_s"),
        ("Flooder", "% of the client's core", "flooder_percent"))]
    return Table("flood", "A keyed pair whose server is flooded with handshakes", "veth_pair",
                 [calm, *floods], [RATE, *conditions],
                 [Goal(stack.name, RATE, (calm.name,), 0.5) for stack in floods], duration_s=0.5)
