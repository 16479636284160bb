"""Keeps runs comparable where a hypervisor moves the two cores between caches."""

import subprocess
import time

from .bench import Bench

# Cores that are further apart than this share no cache.
NEAR_NS = 130
PATIENCE_S = 8.0


def are_cores_placed(bench: Bench) -> bool:
    probe = [str(bench.build / "bench" / "pair" / "handoff"), *map(str, bench.cores.values())]
    return (int(subprocess.check_output(probe)) > NEAR_NS) == bench.apart


def await_placement(bench: Bench) -> bool:
    deadline = time.monotonic() + PATIENCE_S
    while not are_cores_placed(bench):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
