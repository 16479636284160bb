"""The packet generator's tables: its speed beside testpmd's, and its aim at a known bottleneck."""

import json
import re
import shlex
import statistics
import time
from typing import Any

from .bench import CLIENT, SERVER, Bench, Process, RunFailed, Side
from .stacks import FLOOR_PORTS, Results, Stack, device, link_obstacle, tool_obstacle
from .tables import Goal, Metric, Table

PORT = 7000

# A hypervisor may move the cores apart at any pause, and every stack is then a third as fast on
# memif. So a run is several slices with pauses between them, and leaves out the slow ones.
SLICES = 10
PAUSE_S = 0.04

BOTTLENECK_BITS_PER_S = 40_000_000

SENT = Metric("rate", "64 B frames sent", "million/s", "send", "million_per_s")
RECEIVED = Metric("rate", "64 B frames received", "million/s", "receive", "million_per_s")


def usual(slices_per_s: list[float]) -> dict[str, float]:
    if max(slices_per_s) == 0:
        raise RunFailed("no frame moved")
    kept = [rate for rate in slices_per_s if rate > max(slices_per_s) / 2]
    return {"million_per_s": statistics.median(kept) / 1e6}


def skua_perf(bench: Bench, side: Side, *words: str) -> Process:
    program = str(bench.build / "apps" / "skua-perf")
    return bench.start(side, bench.pinned(side, [program, *words], {}))


def serve(bench: Bench, link: str) -> str:
    server = skua_perf(bench, SERVER, "serve", "--listen", f":{PORT}",
                       "--device", device(link, SERVER, bench))
    bench.wait_until(lambda: "Listening on " in server.output())
    return server.output().split("Listening on ")[1].split()[0]


def generate(bench: Bench, *words: str) -> Any:
    file = bench.scratch / "result.json"
    bench.finish(skua_perf(bench, CLIENT, *words, "--duration", f"{bench.duration_s}s",
                           "--quiet", "--json", str(file)))
    return json.loads(file.read_text())


def flood(bench: Bench, *words: str) -> dict[str, float]:
    result = generate(bench, "packets", "--frame-size", "64", "--wait", f"{PAUSE_S}s",
                      "--rate", ",".join(["max"] * SLICES), *words)
    return usual([step["achieved_per_s"] for step in result["steps"]])


class Testpmd:
    """One forwarding core on the floor's port, told what to do through a pipe."""

    def __init__(self, bench: Bench, link: str, side: Side, mode: str) -> None:
        self.bench, self.commands = bench, bench.scratch / f"{side.role}.commands"
        self.commands.touch()
        port = FLOOR_PORTS[link][0].format(socket=bench.scratch / "wire.socket", **vars(side))
        core = bench.cores[side]
        # Its sizes leave out the FCS. It may crash when the other end leaves a memif wire.
        command = shlex.join([
            "stdbuf", "-oL", "dpdk-testpmd", "--no-pci", "--no-huge", "-m", "256", "--no-shconf",
            "--no-telemetry", "--lcores", f"0@{core},1@{core}", "--vdev", port, "--",
            "--interactive", f"--forward-mode={mode}", "--txpkts=60", "--total-num-mbufs=16384",
            "--disable-link-check", "--no-flush-rx", "--no-mlockall"])
        self.process = bench.start(side, bench.pinned(side, [
            "bash", "-c", f'{command} < <(exec tail -n +1 -f --pid $$ "$0") || true',
            str(self.commands)], {}))
        bench.wait_until(lambda: "testpmd>" in self.process.output())

    def tell(self, command: str) -> None:
        with self.commands.open("a") as file:
            print(command, file=file)

    def rate(self, direction: str) -> dict[str, float]:
        """Each slice has two requests for statistics, and the second has the rate between them."""
        def rates() -> list[str]:
            return re.findall(rf"{direction}-pps: +(\d+)", self.process.output())
        self.bench.wait_until(lambda: len(rates()) == 2 * SLICES)
        return usual([float(rate) for rate in rates()[1::2]])


def obstacle(link: str) -> str:
    return tool_obstacle("dpdk-testpmd") or link_obstacle(link)


def testpmd(link: str) -> Stack:
    def run(bench: Bench, _trials: list[str]) -> Results:
        ends = [Testpmd(bench, link, SERVER, "rxonly"), Testpmd(bench, link, CLIENT, "txonly")]
        for command, pause_s in SLICES * [("start", PAUSE_S),
                                          ("show port stats 0", bench.duration_s),
                                          ("show port stats 0\nstop", PAUSE_S)]:
            for end in ends:
                end.tell(command)
            time.sleep(pause_s)
        yield RECEIVED.trial, ends[0].rate("Rx")
        yield SENT.trial, ends[1].rate("Tx")
    return Stack(f"testpmd {link}", run, obstacle(link))


def to_testpmd(link: str) -> Stack:
    def run(bench: Bench, _trials: list[str]) -> Results:
        Testpmd(bench, link, SERVER, "rxonly").tell("start")
        ours, host = ((f"memif:wire,dir={bench.scratch},side=2", "127.0.0.1") if link == "memif"
                      else (f"xdp:{CLIENT.interface},ip=10.77.0.3/24", SERVER.address))
        yield SENT.trial, flood(bench, "--reflector", "none", "--connect", f"{host}:{PORT}",
                                "--device", f"{ours},next_hop=02:00:00:00:00:02")
    return Stack(f"skua {link} to testpmd", run, obstacle(link))


def to_reflector(link: str) -> Stack:
    def run(bench: Bench, _trials: list[str]) -> Results:
        yield RECEIVED.trial, flood(bench, "--direction", "one-way",
                                    "--connect", serve(bench, link),
                                    "--device", device(link, CLIENT, bench))
    return Stack(f"skua {link} to skua", run, link_obstacle(link))


def packets() -> Table:
    table = Table("packets", "The packet generator, beside testpmd", "veth_pair", [],
                  [SENT, RECEIVED], duration_s=0.1)
    for link in ("memif", "xdp"):
        theirs = testpmd(link)
        table.stacks.append(theirs)
        for ours, metric, bound in ((to_testpmd(link), SENT, 0.9),
                                    (to_reflector(link), RECEIVED, 0.8)):
            table.stacks.append(ours)
            table.only[ours.name] = [metric]
            table.goals.append(Goal(ours.name, metric, (theirs.name,), bound))
    return table


def rfc2544() -> Table:
    def run(bench: Bench, trials: list[str]) -> Results:
        server = serve(bench, "udp")
        for size in trials:
            result = generate(bench, "rfc2544", "--tests", "throughput", "--frame-size", size,
                              "--line-rate", "100Mbps", "--connect", server,
                              "--device", device("udp", CLIENT, bench))
            # The token bucket does not count the FCS.
            known = BOTTLENECK_BITS_PER_S / 8 / (int(size) - 4)
            found = result["results"][0]["throughput"]["achieved_per_s"]
            yield size, {"error_percent": 100 * abs(found / known - 1)}

    stack = Stack("skua udp", run, tool_obstacle("nft"))
    metrics = [Metric("rate", f"Error at {size} B", "%", size, "error_percent")
               for size in ("128", "1518")]
    return Table("rfc2544", "Throughput found through a token bucket of 40 Mbit/s",
                 f"lossy_bridge 0; set_bottleneck {BOTTLENECK_BITS_PER_S}bit 128k", [stack],
                 metrics, [Goal(stack.name, metric, None, 2) for metric in metrics], duration_s=1)
