#!/usr/bin/env python3
"""Follows pages of the manual as a reader would, in one shell: follow.py PAGE...

It types each line of an `sh` block, and each line of a `console` block that starts with "$ ". A
command goes on after a backslash. A comment on the line above a block changes what is done with it:
`<!-- not run: WHY -->` leaves it out, `<!-- file: NAME -->` writes it to that file, and
`<!-- varies: REGEX -->` lets any text stand for that part of its output.

A command must succeed, unless the next one is `echo $?`. The lines shown under it must appear in
that order, and may come late, as those of a background job do. Other lines may come between them,
and "..." stands for any text. Spacing, numbers with their units, and ids may differ, except on a
line that is only a number. At the end no job may be left running.
"""

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

PATIENCE_S = 120
BLOCK = re.compile(r"^(?:<!-- (.+?): (.+) -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
FIGURE = re.compile(r"\b[0-9a-f]{16}\b|\d+(\.\d+)?( ?([nµum]?s|[kKMG]?i?(B|bit|b)?)\b)?")
# The shell says when a command has ended, and keeps its status for the next one.
REPORT = r'''status_=$?; printf '\001%s\001' $status_; (exit $status_)'''
REPORTED = re.compile(r"\x01(\d+)\x01")


@dataclass
class Step:
    place: str
    command: str
    shown: list[str] = field(default_factory=list)


def read_steps(page: Path) -> list[Step]:
    text = page.read_text()
    steps: list[Step] = []
    for block in BLOCK.finditer(text):
        mark, argument, language, body = block.groups()
        first = text.count("\n", 0, block.start(4)) + 1
        if mark == "file":
            steps.append(Step(f"{page}:{first}", f"cat >{argument} <<'END'\n{body}END"))
        elif mark != "not run" and language in ("sh", "console"):
            for number, line in enumerate(body.splitlines(), first):
                if steps and steps[-1].command.endswith("\\"):
                    steps[-1].command += "\n" + line
                elif language == "sh" or line.startswith("$ "):
                    steps.append(Step(f"{page}:{number}", line.removeprefix("$ ")))
                elif line.strip() not in ("", "..."):
                    steps[-1].shown.append(
                        re.sub(argument, "...", line) if mark == "varies" else line)
    return steps


def stable(line: str) -> str:
    return line if line.isdigit() else "".join(FIGURE.sub("#", line).split())


def first_missing(shown: list[str], output: str) -> str | None:
    lines = map(stable, output.splitlines())
    for line in shown:
        pattern = re.compile(".*".join(map(re.escape, stable(line).split("..."))))
        if not any(map(pattern.fullmatch, lines)):
            return line
    return None


class Shell:
    """A bash in a session of its own, which ends with all that it started."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            ["bash"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            bufsize=0, start_new_session=True)

    def close(self) -> None:
        for entry in Path("/proc").glob("[0-9]*"):  # MPI's ranks leave the process group.
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(int(entry.name)) == self._process.pid:
                    os.kill(int(entry.name), signal.SIGKILL)
        assert self._process.stdin and self._process.stdout
        self._process.stdin.close()
        self._process.stdout.close()
        self._process.wait()

    def run(self, step: Step, may_fail: bool) -> None:
        assert self._process.stdin and self._process.stdout
        print("$", step.command, flush=True)
        # Only an inner shell may read what is typed next. mpirun would swallow it.
        is_shell = step.command.endswith(" bash")
        typed = step.command if is_shell else f"{{ {step.command}\n}} </dev/null"
        self._process.stdin.write(f"{typed}\n{REPORT}\n".encode())
        deadline = time.monotonic() + PATIENCE_S
        received = b""
        while True:
            text = received.decode(errors="replace")
            ended = REPORTED.search(text)
            missing = first_missing(step.shown, REPORTED.sub("", text))
            if ended and ended[1] != "0" and not may_fail:
                sys.exit(f"FAIL: {step.place}: the exit status was {ended[1]}")
            if ended and missing is None:
                return
            left = max(0, deadline - time.monotonic())
            ready = select.select([self._process.stdout], [], [], left)[0]
            more = self._process.stdout.read(65536) if ready else b""
            if not more:
                why = f"no line was like: {missing}" if ended else "the command did not end"
                sys.exit(f"FAIL: {step.place}: {why}")
            print(REPORTED.sub("", more.decode(errors="replace")), end="", flush=True)
            received += more


def follow(pages: list[Path]) -> None:
    steps = [step for page in pages for step in read_steps(page)]
    steps.append(Step(f"{pages[-1]}: its end", "wait"))
    shell = Shell()
    try:
        for step, following in zip(steps, steps[1:] + steps[:1]):
            shell.run(step, may_fail=following.command == "echo $?")
    finally:
        shell.close()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("FAIL: terminated"))
    follow([Path(page) for page in sys.argv[1:]])
