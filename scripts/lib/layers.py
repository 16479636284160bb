"""Checks that every #include respects the layers of doc/architecture.md, and that none is circular.

Usage: layers.py FILE..., from the top of the source tree.

A module is a header and the source file of the same name. Two modules may not include each other,
even by way of others.
"""

import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

FLAT: list[str] = []  # Has no subfolders, and any of its modules may include any other.

# The folders of lib/, lowest first: each may include those before it. So may the rows of a folder.
# A row names subfolders, as "name/", and modules at the folder's top, as "name".
LAYERS: dict[str, list[str]] = {
    "base": FLAT,
    "wire": FLAT,
    "crypto": FLAT,
    "link": FLAT,
    "net": FLAT,
    "os": FLAT,
    "packet": [
        "protection/",
        "local/",
        "ack_queue context diagnosis greeting mishaps outbox patience reassembly tail_watch",
        "path/",
        "recovery/",
        "multipath/",
        "connection connection_life connection_table connection_timer observer ring_turn",
        "handshake/",
        "port port_keys",
    ],
    "message": [
        "agenda device failure_log link_pacer outcome reserve turns",
        "completion/",
        "region request segments",
        "send/",
        "bulk/",
        "match/",
        "rma/",
        "flow/",
        "receive/",
        "endpoint endpoint_core engine peer rail_port",
    ],
    "cm": FLAT,
    "service": FLAT,
    "datagram": FLAT,
    "inspect": FLAT,
    "worker": FLAT,
    "api": [
        "address calls datagram_endpoint endpoint first_launcher first_reports first_symbols "
        "inspect keys launcher mailbox state worker",
        "c/",
    ],
    "block": ["protocol", "initiator/", "target/", "c/"],
    "fabric": [
        "errors fabric new_names object old_names provider",
        "info/",
        "event/",
        "domain/",
        "address/",
        "completion/",
        "transfer/",
        "endpoint/",
        "memory/",
        "domain_ops entry fabric_ops",
    ],
}

# The folder that each header of lib/include/skua speaks for. It is as high as that folder.
PUBLIC = {
    "address.h": "lib/base",
    "blk.h": "lib/block",
    "calls.h": "lib/service",
    "keys.h": "lib/crypto",
    "log.h": "lib/base",
    "types.h": "lib/base",
    "datagram.h": "lib/datagram",
    "inspect.h": "lib/inspect",
    "launcher.h": "lib/api",
    "skua.h": "lib/api",
    "worker.h": "lib/api",
    "dpdk.h": "drivers/dpdk",
}

FOR_DRIVERS = ("lib/base", "lib/link", "lib/net", "lib/os")
SHARD_CHOICE = Path("lib/wire/shards.h")  # All that a driver may know of a packet.
DRIVER_TABLE = Path("lib/worker/driver_table.cc")  # Names the drivers that are built in.

# Where the headers of each outside library may be included.
OUTSIDE = {
    r"rte_": ("drivers/dpdk",),
    r"infiniband/": ("drivers/verbs",),
    r"rdma/f": ("lib/fabric", "apps"),
    r"spdk/": ("apps/spdk",),
    r"libmnl/": ("lib/os",),
    r"isa-l": ("lib/wire",),
    r"openssl/|intel-ipsec-mb": ("lib/crypto",),
}

# The protocol does no I/O and starts no thread, so that the simulator can run it unchanged.
PURE = [
    f"lib/{name}" for name in "base wire crypto link net packet message cm service datagram".split()
]
IMPURE = r"(thread|pthread\.h|[io]?fstream|iostream|filesystem|sys/(socket|epoll)\.h|poll\.h)$"
FORK_HANDLERS = Path("lib/base/host_table.cc")  # It keeps its lock sound across a fork.

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')
ROOTS = [Path(root) for root in (".", "lib", "lib/include", "drivers", "apps", "test", "bench")]


def is_public(path: Path) -> bool:
    return path.parent == Path("lib/include/skua")


def folder_of(path: Path) -> str:
    own = "/".join(path.parts[:2])
    return PUBLIC.get(path.name, own) if is_public(path) else own


def place_of(path: Path) -> tuple[int, int] | None:
    """A file's layer and its row there, if the table has it."""
    top, _, name = folder_of(path).partition("/")
    if top != "lib" or name not in LAYERS:
        return None
    layer, rows, inside = list(LAYERS).index(name), LAYERS[name], path.parts[2:]
    if is_public(path):
        return layer, 0
    if not rows:
        return (layer, 0) if len(inside) == 1 else None
    entry = path.stem if len(inside) == 1 else "/".join(inside[:-1]) + "/"
    return next(((layer, row) for row, names in enumerate(rows) if entry in names.split()), None)


def includes(source: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if include := INCLUDE.match(line):
            yield number, include[1]


def resolve(source: Path, name: str) -> Path | None:
    """The header of ours that `name` means, if any."""
    found = (Path(os.path.normpath(root / name)) for root in [source.parent, *ROOTS])
    return next((path for path in found if path.suffix and path.is_file()), None)


def may_include(source: Path, header: Path) -> bool:
    ours, theirs = folder_of(source), folder_of(header)
    if is_public(source) and not is_public(header):
        return False  # It would not be installed.
    if ours.startswith("apps/"):
        return is_public(header) or theirs.startswith("apps/")
    if ours.startswith("drivers/"):
        return theirs in (ours, *FOR_DRIVERS) or header == SHARD_CHOICE
    if theirs.startswith("drivers/"):
        return source == DRIVER_TABLE
    if ours in PURE and theirs not in PURE:
        return False
    above, below = place_of(source), place_of(header)
    return above is not None and below is not None and below <= above


def module_of(path: Path) -> Path:
    return path.with_suffix("")


@cache
def used_by(module: Path) -> list[Path]:
    """The other modules of its folder that it includes. The layers rule out wider cycles."""
    files = [file for suffix in (".h", ".cc") if (file := module.with_suffix(suffix)).is_file()]
    headers = (resolve(file, name) for file in files for _, name in includes(file))
    used = {module_of(header) for header in headers if header}
    return sorted(other for other in used - {module} if other.parts[:2] == module.parts[:2])


def shortest_chain(start: Path, goal: Path) -> list[Path]:
    """Modules that each include the next, from `start` to `goal`. Empty if there are none."""
    chains, seen = [[start]], {start}
    for chain in chains:
        for module in used_by(chain[-1]):
            if module == goal:
                return [*chain, goal]
            if module not in seen:
                seen.add(module)
                chains.append([*chain, module])
    return []


def cycle(source: Path, header: Path) -> str | None:
    ours, theirs = module_of(source), module_of(header)
    folder = folder_of(source)
    if ours == theirs or folder == "drivers/sim":  # A network and its links are one model.
        return None
    chain = shortest_chain(theirs, ours)
    return "a cycle: " + " -> ".join(map(str, [ours, *chain])) if chain else None


def objection(source: Path, name: str) -> str | None:
    folder = folder_of(source)
    if header := resolve(source, name):
        if not may_include(source, header):
            return f"{source.parent} may not include {header}"
        return cycle(source, header)
    for pattern, homes in OUTSIDE.items():
        if re.match(pattern, name) and not folder.startswith(homes):
            return f"<{name}> belongs in {' or '.join(homes)}"
    if folder in PURE and re.match(IMPURE, name) and source != FORK_HANDLERS:
        return f"{folder} does no I/O and starts no thread, but includes <{name}>"
    return None


def check(source: Path) -> list[str]:
    if source.parts[0] not in ("lib", "drivers", "apps"):
        return []
    if folder_of(source).startswith("lib/") and place_of(source) is None:
        return [f"{source}:1: it has no place in the tables of scripts/lib/layers.py"]
    reasons = ((number, objection(source, name)) for number, name in includes(source))
    return [f"{source}:{number}: {reason}" for number, reason in reasons if reason]


if __name__ == "__main__":
    sys.exit("\n".join(line for name in sys.argv[1:] for line in check(Path(name))) or 0)
