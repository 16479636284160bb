"""What is compared with what, and the bound that each ratio is meant to keep."""

from dataclasses import dataclass, field, replace

from .stacks import (Stack, floor, inspection_cost, keyed_hops, netpipe, one_thread, perf, provider,
                     released, reordering, shm2, skua, ucx)

MEBI = 1 << 20


@dataclass(frozen=True)
class Metric:
    key: str  # As --metrics takes it.
    name: str
    unit: str
    trial: str
    figure: str

    @property
    def lower_is_better(self) -> bool:
        return self.unit.startswith(("ns", "µs", "ms", "%", "allocations", "bytes", "KiB", "MiB",
                                     "times"))


@dataclass(frozen=True)
class Goal:
    """A stack's figure over the best of some others', or over a constant, or by itself."""

    stack: str
    metric: Metric
    against: tuple[str, ...] | float | None
    bound: float | None = None  # None: only reported.
    their_metric: Metric | None = None


@dataclass
class Table:
    name: str
    title: str
    network: str  # The commands of network.sh that build it; empty for one host.
    stacks: list[Stack]
    metrics: list[Metric]
    goals: list[Goal] = field(default_factory=list)
    duration_s: float = 0.2
    only: dict[str, list[Metric]] = field(default_factory=dict)  # For a stack with fewer metrics.
    sizes: list[int] = field(default_factory=list)  # In a sweep, the size behind each metric.
    apart: bool = False  # For cores that share no cache.
    one_core: bool = False  # So the cores' placement does not matter.
    simulated: bool = False  # So one round is enough.


LATENCY = Metric("latency", "64 B latency", "µs", "latency:64", "p50_us")
P99 = Metric("latency", "64 B p99", "µs", "latency:64", "p99_us")
MEAN = Metric("latency", "64 B mean latency", "µs", "latency:64", "mean_us")
RATE = Metric("rate", "64 B rate", "million/s", "stream:64", "million_per_s")
BANDWIDTH = Metric("bandwidth", "1 MiB bandwidth", "GB/s", f"stream:{MEBI}", "gb_per_s")
PING_PONGS = [Metric("latency", f"{name} ping-pong", "µs", f"ping-pong:{size}", "mean_us")
              for name, size in (("64 B", 64), ("64 KiB", 64 << 10), ("1 MiB", MEBI))]


def trio(stack: str, against: tuple[str, ...], *bounds: float | None) -> list[Goal]:
    return [Goal(stack, metric, against, bound)
            for metric, bound in zip((LATENCY, RATE, BANDWIDTH), bounds)]


def hop() -> Table:
    ours = one_thread("skua memif", "hop-time")
    release, keyed = released(ours), keyed_hops(ours)
    metrics = [Metric("latency", name, "ns", case, "ns") for name, case in (
        ("Injected", "tinject"), ("Not injected", "tsend"), ("Ignore bits", "tinject_ignore_bits"),
        ("232 B", "tinject_232_bytes"), ("64 peers", "tinject_64_peers"))]
    return Table("hop", "Processor time for one hop, with both ends on one thread", "",
                 [ours, release, keyed], metrics,
                 [*(Goal(ours.name, metric, (release.name,), 0.5) for metric in metrics),
                  *(Goal(keyed.name, metric, (ours.name,)) for metric in metrics)],
                 duration_s=0.05, one_core=True)


def depth() -> Table:
    kinds: dict[str, list[str]] = {"exact": [], "masked": ["--masked"]}
    pairs = [[one_thread(f"skua, {kind}, depth {count:,}", "match-cost", "--depth", str(count),
                         *options) for count in (5_000, 50_000)] for kind, options in kinds.items()]
    metrics = [Metric("latency", name, "ns", case, "ns") for name, case in (
        ("Match, posted", "posted"), ("Match, unexpected", "unexpected"), ("Peek", "peek"),
        ("Claim", "claim"), ("Cancel", "cancel"))]
    return Table("depth", "Searching a deep queue", "", sum(pairs, []), metrics,
                 [Goal(deep.name, metric, (shallow.name,), 2)
                  for shallow, deep in pairs for metric in metrics], duration_s=0.03, one_core=True)


def memif() -> Table:
    ours, bare = skua("memif"), ("floor memif",)
    single, reported = skua("memif", coalesce=False), skua("memif", completions=True)
    rates = [single, released(single), reported, released(reported)]
    return Table(
        "memif", "Two processes on one host", "",
        [ours, released(ours), *rates, floor("memif"), provider("shm"), shm2(), ucx("sm")],
        [LATENCY, P99, RATE, BANDWIDTH],
        [*trio(ours.name, bare, 1.5, 1.2, 0.75),
         Goal(ours.name, P99, bare, 1.8),
         Goal(single.name, RATE, bare, 0.45),
         Goal(reported.name, RATE, bare, 0.9),
         *trio(ours.name, ("release memif",), None, None, None),
         *trio(ours.name, ("shm 2.x",), None, 1.5, None),
         *trio(ours.name, ("ucx sm",), None, None, None)],
        only={stack.name: [RATE] for stack in rates})


def apart() -> Table:
    near = memif()
    return replace(near, name="apart", title="The same, on cores that share no cache", apart=True,
                   stacks=[skua("memif"), floor("memif"), shm2()])


def veth() -> Table:
    peers = [provider("tcp;ofi_rxm"), provider("udp;ofi_rxd"), ucx("tcp")]
    best = tuple(peer.name for peer in peers)
    return Table(
        "veth", "Two network namespaces on a veth pair", "veth_pair",
        [skua("xdp"), released(skua("xdp")), floor("xdp"), skua("packet"), skua("udp"),
         released(skua("udp")), *peers],
        [LATENCY, P99, RATE, BANDWIDTH],
        [*trio("skua xdp", ("floor xdp",), 1.15, 8, 0.85),
         *trio("skua xdp", best, 0.5, 25, None),
         *trio("skua udp", best, 0.9, 20, 0.9),
         *trio("skua xdp", ("release xdp",), None, None, None),
         *trio("skua udp", ("release udp",), None, None, None),
         *trio("skua udp", ("udp;ofi_rxd",), 0.7, 8, 4)],
        only={"ucx tcp": [LATENCY, RATE, BANDWIDTH]})


def mpi() -> Table:
    xdp, udp, theirs = netpipe("xdp"), netpipe("udp"), netpipe("tcp")
    bounds = {(xdp, PING_PONGS[0]): 0.6, (udp, PING_PONGS[1]): 1}
    return Table("mpi", "NetPIPE on a veth pair", "veth_pair", [xdp, udp, theirs], PING_PONGS,
                 [Goal(stack.name, metric, (theirs.name,), bounds.get((stack, metric)))
                  for stack in (xdp, udp) for metric in PING_PONGS])


def operations() -> Table:
    fabric, native = skua("memif"), perf("memif")
    write = Metric("bandwidth", "1 MiB write", "GB/s", f"write:{MEBI}", "gb_per_s")
    read = Metric("bandwidth", "1 MiB read", "GB/s", f"read:{MEBI}", "gb_per_s")
    tagged = Metric("latency", "64 B tagged latency", "µs", "latency", "p50_us")
    active = Metric("latency", "64 B active-message latency", "µs", "latency --op am", "p50_us")
    return Table(
        "operations", "RMA and active messages beside tagged messages", "",
        [fabric, native], [BANDWIDTH, write, read, tagged, active],
        [Goal(fabric.name, write, (fabric.name,), 0.9, BANDWIDTH),
         Goal(fabric.name, read, (fabric.name,), 0.9, BANDWIDTH),
         Goal(native.name, active, (native.name,), 1, tagged)],
        only={fabric.name: [BANDWIDTH, write, read], native.name: [tagged, active]})


def generator() -> Table:
    fabric, native = skua("memif"), perf("memif")
    flood = "load --rate 100M --depth 256 --reply"
    closed = Metric("rate", "Closed loop", "million/s", "rate", "million_per_s")
    opened = Metric("rate", "Open loop", "million/s", f"{flood} ack", "million_per_s")
    echoed = Metric("rate", "Open loop, echoed", "million/s", f"{flood} echo", "million_per_s")
    return Table(
        "generator", "What one core of skua-perf generates, at 64 B", "",
        [fabric, native], [RATE, closed, opened, echoed],
        [Goal(native.name, opened, (native.name,), 0.8, closed),
         Goal(native.name, opened, (fabric.name,), 0.8, RATE)],
        only={fabric.name: [RATE], native.name: [closed, opened, echoed]})


def statistics() -> Table:
    stack = inspection_cost()
    once = Metric("rate", "One reading", "µs", "inspect", "reading_us")
    share = Metric("rate", "A reading each second", "% of the rate", "inspect", "percent")
    return Table("statistics", "What reading the statistics costs", "", [stack], [once, share],
                 [Goal(stack.name, share, None, 2)])


def loss() -> Table:
    stacks = [skua("udp"), skua("xdp"), provider("tcp;ofi_rxm"), provider("udp;ofi_rxd")]
    goals = [Goal(stack.at_loss(percent).name, metric, (stack.at_loss(0).name,),
                  bound if stack.name.startswith("skua") else None)
             for stack in stacks
             for percent, metric, bound in [(1, BANDWIDTH, 0.85), (5, BANDWIDTH, 0.65),
                                            (1, MEAN, 1.2), (5, MEAN, 2)]]
    return Table("loss", "Across a bridge that drops at random, both ways", "lossy_bridge 0",
                 [stack.at_loss(percent) for stack in stacks for percent in (0, 1, 5)],
                 [MEAN, BANDWIDTH], goals, duration_s=0.4)


def reorder() -> Table:
    none, some = (reordering("udp", percent) for percent in (0, 25))
    return Table("reorder", "On a loopback that reorders and loses nothing", "",
                 [none, some, released(none), released(some)], [BANDWIDTH],
                 [Goal(some.name, BANDWIDTH, (none.name,), 0.5),
                  Goal(released(some).name, BANDWIDTH, (released(none).name,))], duration_s=0.5)


def bottleneck() -> Table:
    rate_mbit = 500
    goodput = Metric("bandwidth", "1 MiB goodput", "Mbit/s", "bandwidth", "mbit_per_s")
    resent = Metric("bandwidth", "Packets resent", "%", "bandwidth", "resent_percent")
    stacks = [perf("udp"), perf("xdp")]
    return Table(
        "bottleneck", f"Through a token bucket of {rate_mbit} Mbit/s with a 256 KiB queue",
        f"lossy_bridge 0; set_bottleneck {rate_mbit}mbit 256k", stacks, [goodput, resent],
        [goal for stack in stacks for goal in (Goal(stack.name, goodput, rate_mbit, 0.85),
                                               Goal(stack.name, resent, None, 2))], duration_s=2)


def idle() -> Table:
    stacks = [skua(link) for link in ("memif", "xdp", "packet", "udp")]
    metrics = [Metric("idle", "In fi_cq_sread", "% of a core", "sread:64", "core_percent"),
               Metric("idle", "In epoll", "% of a core", "epoll:64", "core_percent")]
    return Table("idle", "A blocked process with a live peer", "veth_pair", stacks, metrics,
                 [Goal(stack.name, metric, None, 2) for stack in stacks for metric in metrics],
                 duration_s=0.01)


def peers() -> Table:
    one, many = (skua("memif", coalesce=False, peers=count) for count in (1, 1000))
    return Table("peers", "Round-robin over many active peers", "",
                 [one, many, released(one), released(many)], [RATE],
                 [Goal(many.name, RATE, (one.name,), 0.8),
                  Goal(many.name, RATE, (released(many).name,))])


def crowd() -> Table:
    load = "load --rate 40k"
    median = Metric("latency", "Median round trip", "µs", load, "round_trip_us")
    resent = Metric("latency", "Packets resent", "%", load, "both_resent_percent")
    one, many = (perf("udp", count) for count in (1, 1000))
    return Table("crowd", "40,000 echoed messages a second on loopback, over many peers", "",
                 [one, many], [median, resent],
                 [Goal(many.name, resent, None, 1), Goal(many.name, median, (one.name,), 3)],
                 duration_s=2)


def sweep() -> Table:
    sizes = [1 << power for power in range(24)]
    metrics = [Metric("bandwidth", f"{size >> 20} MiB" if size >= MEBI else
                      f"{size >> 10} KiB" if size >= 1024 else f"{size} B",
                      "GB/s", f"stream:{size}", "gb_per_s") for size in sizes]
    return Table("sweep", "Bandwidth by message size", "veth_pair",
                 [skua("memif"), floor("memif"), skua("xdp"), floor("xdp"), skua("udp"),
                  provider("tcp;ofi_rxm")], metrics, duration_s=0.05, sizes=sizes)


TABLES = {make.__name__: make for make in (
    hop, memif, apart, veth, mpi, operations, generator, statistics, loss, reorder, bottleneck,
    idle, peers, crowd, depth, sweep)}
