"""Checks that every #include respects the layers of doc/architecture.md.

Usage: layers.py FILE..., from the top of the source tree.
"""

import os
import re
import sys
from pathlib import Path

# Each may include itself and those before it.
LAYERS = ["base", "wire", "link", "net", "packet", "message", "runtime", "fabric"]

# Where the headers of each outside library may be included.
OUTSIDE = {
    r"rte_": ("drivers/dpdk",),
    r"infiniband/": ("drivers/verbs",),
    r"rdma/f": ("lib/fabric", "apps"),
    r"isa-l": ("lib/wire",),
}

# The protocol does no I/O and starts no thread, so that the simulator can run it unchanged.
PURE = tuple(f"lib/{layer}" for layer in LAYERS[: LAYERS.index("runtime")])
IMPURE = r"(thread|pthread\.h|[io]?fstream|iostream|filesystem|sys/(socket|epoll)\.h|poll\.h)$"

# What drivers and the runtime share about the kernel has no other home. The protocol may not.
FOR_DRIVERS = "lib/link/kernel_"

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def folder_of(path: Path) -> str:
    return "/".join(path.parts[:2])


def is_pure(path: Path) -> bool:
    return folder_of(path) in PURE and not str(path).startswith(FOR_DRIVERS)


def is_header(path: Path) -> bool:
    return path.suffix != "" and path.is_file()


def resolve(source: Path, name: str) -> Path | None:
    """The header of ours that `name` means, if any."""
    roots = [source.parent, *map(Path, [".", "lib", "drivers", "apps", "test", "bench"])]
    roots += [*Path("lib").glob("*/include"), *Path("drivers").glob("*/include")]
    found = (Path(os.path.normpath(root / name)) for root in roots if is_header(root / name))
    return next((path for path in found if not path.is_absolute()), None)


def may_include(source: Path, header: Path) -> bool:
    is_public = "include" in header.parts
    if "include" in source.parts and not is_public:
        return False  # It would not be installed.
    if is_pure(source) and str(header).startswith(FOR_DRIVERS):
        return False
    if source.parts[0] == "apps":
        return is_public or header.parts[0] == "apps"
    if folder_of(source) == folder_of(header):
        return True
    if source.parts[0] == "drivers":
        return folder_of(header) in ("lib/base", "lib/link", "lib/net")
    if header.parts[0] == "drivers":
        return folder_of(source) == "lib/runtime"  # It holds the driver table.
    if source.parts[1] not in LAYERS:
        return False
    before = LAYERS[: LAYERS.index(source.parts[1])]
    return folder_of(header) in [f"lib/{layer}" for layer in before]


def objection(source: Path, name: str) -> str | None:
    folder = folder_of(source)
    if header := resolve(source, name):
        return None if may_include(source, header) else f"{folder} may not include {header}"
    for pattern, homes in OUTSIDE.items():
        if re.match(pattern, name) and not folder.startswith(homes):
            return f"<{name}> belongs in {' or '.join(homes)}"
    if is_pure(source) and re.match(IMPURE, name):
        return f"{folder} does no I/O and starts no thread, but includes <{name}>"
    return None


def check(source: Path) -> list[str]:
    if source.parts[0] not in ("lib", "drivers", "apps"):
        return []
    findings = []
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if (include := INCLUDE.match(line)) and (reason := objection(source, include[1])):
            findings.append(f"{source}:{number}: {reason}")
    return findings


if __name__ == "__main__":
    sys.exit("\n".join(line for name in sys.argv[1:] for line in check(Path(name))) or 0)
