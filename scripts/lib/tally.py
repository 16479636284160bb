"""Counts test cases in Meson's JSON logs, and lists what failed and what was skipped and why.

A GoogleTest or unittest program counts once for each of its cases, any other test once.
Usage: tally.py [--failed STAGE]... [--skipped STAGE]... LOG...
"""

import argparse
import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

GTEST_CASE = re.compile(
    r"^\[ RUN      \] (?P<name>\S+)\n(?P<output>.*?)"
    r"\[ +(?P<result>OK|FAILED|SKIPPED) +\] (?P=name)[ ,]",
    re.MULTILINE | re.DOTALL,
)
COMPLAINT = re.compile(
    r"^(.*: Failure|FAIL: .*|.*(Sanitizer|runtime error): .*)$\n?.*", re.MULTILINE
)
UNITTEST_CASE = re.compile(
    r"^(?P<name>test\w*) \(.*\) \.\.\. (?P<result>ok|FAIL|ERROR|skipped)(?P<output>.*)$",
    re.MULTILINE,
)


def skip_reason(output: str) -> str:
    marked = re.search(r"(?:^SKIP: |: Skipped\n)(.+)", output, re.MULTILINE)
    lines = output.strip().splitlines()
    return marked[1] if marked else lines[-1] if lines else "no reason given"


def first_complaint(output: str) -> str:
    """With the line after it, since the summary may be all of a long log that gets read."""
    found = COMPLAINT.search(output)
    return "".join(f"\n    {line[:200]}" for line in found[0].splitlines()) if found else ""


@dataclass
class Tally:
    passed: int = 0
    failed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def add_case(self, name: str, result: str, output: str) -> None:
        if result.upper() in ("OK", "EXPECTEDFAIL"):
            self.passed += 1
        elif result.upper() in ("SKIP", "SKIPPED"):
            self.skipped.append(f"{name}: {skip_reason(output)}")
        else:
            self.failed.append(name + first_complaint(output))

    def add_program(self, name: str, result: str, output: str) -> None:
        cases = [*GTEST_CASE.finditer(output), *UNITTEST_CASE.finditer(output)]
        failures = len(self.failed)
        for case in cases:
            self.add_case(f"{name}: {case['name']}", case["result"], case["output"])
        # A crash, a time-out or a leak fails a program none of whose cases says so.
        if not cases or (result != "OK" and len(self.failed) == failures):
            self.add_case(name, result, output)

    def add_log(self, log: Path) -> None:
        lines = log.read_text(errors="replace").split("\n")[:-1] if log.exists() else []
        if not lines:
            self.failed.append(f"{log}: no test ran")
        for test in map(json.loads, lines):
            output = test.get("stdout", "") + test.get("stderr", "")
            self.add_program(test["name"], test["result"], output)

    def summary(self) -> str:
        lines = [f"Skipped: {what}" for what in self.skipped]
        lines += [f"Failed: {what}" for what in self.failed]
        skipped = f", {len(self.skipped)} skipped" if self.skipped else ""
        return "\n".join([*lines, f"{self.passed} passed, {len(self.failed)} failed{skipped}"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--failed", action="append", default=[], help="a further failure to count")
    parser.add_argument("--skipped", action="append", default=[], help="a further skip to count")
    parser.add_argument("logs", nargs="*", type=Path)
    arguments = parser.parse_args()
    tally = Tally(failed=arguments.failed, skipped=arguments.skipped)
    for log in arguments.logs:
        tally.add_log(log)
    print(tally.summary())
    return 1 if tally.failed else 0


if __name__ == "__main__":
    sys.exit(main())
