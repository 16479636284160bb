"""The test bench: where the programs are, the virtual network, and pinned pairs of processes."""

import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
NETWORK_SCRIPT = SOURCE / "scripts" / "lib" / "network.sh"


class RunFailed(Exception):
    """A stack gave no figure, for the reason in the message."""


@dataclass(frozen=True)
class Side:
    """One end of a link, as scripts/lib/network.sh builds it."""

    role: str
    host: str
    interface: str
    address: str


CLIENT = Side("client", "a", "skua-a", "10.77.0.1")
SERVER = Side("server", "b", "skua-b", "10.77.0.2")


@dataclass
class Process:
    popen: subprocess.Popen[bytes]
    log: Path

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def check(self) -> None:
        if self.popen.poll():
            last_words = " ".join(self.output().splitlines()[-3:])
            raise RunFailed(f"exit status {self.popen.returncode}: {last_words}")


def is_isolated() -> bool:
    return "SKUA_ISOLATED_UID" in os.environ


def is_real_root() -> bool:
    return os.environ.get("SKUA_ISOLATED_UID") == "0"


def network(commands: str) -> None:
    """Runs shell commands with the functions of network.sh at hand."""
    if commands:
        subprocess.run(["bash", "-ec", f'source "$0"; {commands}', NETWORK_SCRIPT], check=True)


@dataclass
class Bench:
    build: Path
    cores: dict[Side, int]
    duration_s: float
    wrappers: dict[Side, str]
    verbose: bool
    near_ns: int = 0  # If set, trials wait for a cache line to cross the cores this fast.
    apart: bool = False  # They wait for it to take longer instead.
    provider_build: Path | None = None  # Another build, whose provider the programs load.
    on_hosts: bool = False
    scratch: Path = Path()
    processes: list[Process] = field(default_factory=list)

    @contextmanager
    def hosts(self, builder: str) -> Iterator[None]:
        """Builds a network, if `builder` names one, and runs each side on its host meanwhile."""
        network(builder)
        self.on_hosts = bool(builder)
        try:
            yield
        finally:
            network(builder and "remove_hosts")

    @contextmanager
    def run(self) -> Iterator[None]:
        """Gives one run a scratch folder, and leaves no process and no XDP program behind it."""
        with tempfile.TemporaryDirectory(prefix="skua-") as scratch:
            self.scratch = Path(scratch)
            try:
                yield
            finally:
                while self.processes:
                    self.stop(self.processes.pop().popen)
                if self.on_hosts and is_real_root():
                    network("; ".join(f"ip -n {side.host} link set {side.interface} xdp off"
                                      for side in (CLIENT, SERVER)))

    @staticmethod
    def stop(popen: subprocess.Popen[bytes]) -> None:
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            try:
                if popen.poll() is None:
                    os.killpg(popen.pid, signal_number)
                popen.wait(2)
            except subprocess.TimeoutExpired:
                continue

    def pinned(self, side: Side, command: list[str], settings: dict[str, str]) -> list[str]:
        provider = (self.provider_build or self.build) / "lib" / "fabric"
        settings = {"FI_PROVIDER_PATH": str(provider), **settings}
        return ["taskset", "-c", str(self.cores[side]), *shlex.split(self.wrappers[side]), "env",
                *(f"{name}={value}" for name, value in settings.items()), *command]

    def start(self, side: Side, command: list[str]) -> Process:
        if self.on_hosts:
            command = ["ip", "netns", "exec", side.host, *command]
        if self.verbose:
            print("+", shlex.join(command), flush=True)
        log = self.scratch / f"{len(self.processes)}.log"
        with log.open("wb") as output:
            popen = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output,
                                     stderr=output, start_new_session=True)
        self.processes.append(Process(popen, log))
        return self.processes[-1]

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Fails if a process does. Looks rarely, since both cores are being measured."""
        patience_s = 15 + 10 * self.duration_s
        deadline, printed = 0.0, -1
        while True:
            done = condition()
            for process in self.processes:
                process.check()
            if done:
                return
            if printed != (size := self.processes[-1].log.stat().st_size):
                deadline, printed = time.monotonic() + patience_s, size
            if time.monotonic() > deadline:
                raise RunFailed(f"no result within {patience_s:.0f} s")
            time.sleep(0.05)

    def finish(self, process: Process) -> str:
        self.wait_until(lambda: process.popen.poll() is not None)
        return process.output()
