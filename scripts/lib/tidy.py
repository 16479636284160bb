"""Runs clang-tidy on the given sources and headers.

Nearly all of clang-tidy's time goes into the standard, Abseil and GoogleTest headers. So the
sources of one target are checked together, as one unit.
Usage: tidy.py BUILD_FOLDER FILE..., from the top of the source tree.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Unit:
    flags: list[str]
    sources: list[Path] = field(default_factory=list)


def compiler_flags(command: str) -> list[str]:
    """Those that change what the code means. Assertions are switched on, to be checked too."""
    words = shlex.split(command)
    flags = []
    for word, following in zip(words, words[1:]):
        if word in ("-include", "-isystem"):
            flags += [word, following]
        elif word.startswith(("-I", "-D", "-isystem", "-std", "-m")) and word != "-DNDEBUG":
            flags.append(word)
    return flags


def sources_of(file: Path, build: Path) -> list[Path]:
    """The file itself, or those that it joins if it is one of Meson's unity units."""
    if build in file.parents and "-unity" in file.name:
        return [Path(name).resolve() for name in re.findall(r"#include<(.*)>", file.read_text())]
    return [file]


def reached_through(file: Path) -> list[Path]:
    """A source is checked itself, and a header through the sources beside it."""
    if file.suffix != ".h":
        return [file]
    twin = file.with_suffix(".cc")
    return [twin] if twin.exists() else list(file.parent.glob("*.cc"))


def group(build: Path, sources: set[Path]) -> tuple[list[Unit], set[Path]]:
    """The units, and the sources that the build does not compile."""
    units: dict[tuple[Path, str], Unit] = {}
    left = set(sources)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        for source in sources_of((build / entry["file"]).resolve(), build):
            if source not in left:
                continue
            left.remove(source)
            key = (Path(entry["output"]).parent, source.suffix)
            units.setdefault(key, Unit(compiler_flags(entry["command"]))).sources.append(source)
    return sorted(units.values(), key=lambda unit: -len(unit.sources)), left


def tidy(build: Path, arguments: list[str]) -> bool:
    program = os.environ.get("CLANG_TIDY", "clang-tidy")
    done = subprocess.run(
        [program, "--quiet", f"--config-file={Path.cwd() / '.clang-tidy'}", *arguments],
        cwd=build, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(re.sub(r"(?m)^\d+ warnings? generated\.\n", "", done.stdout), end="", flush=True)
    return done.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    files = [Path(name).resolve() for name in sys.argv[2:]]
    units, strays = group(build, {source for file in files for source in reached_through(file)})
    # Nothing can parse these with no SPDK installed, and then the build leaves them out.
    if lacking := {source for source in strays if source.is_relative_to(Path.cwd() / "apps/spdk")
                   or source.is_relative_to(Path.cwd() / "test/spdk")}:
        print(f"clang-tidy skips {len(lacking)} sources that need SPDK, which is not installed.")
        strays -= lacking

    # Headers are reached by relative paths, so they are told by their folder and name.
    names = "|".join(re.escape(f"{file.parent.name}/{file.name}") for file in files)
    common = [f"--header-filter=(^|/)({names})$", "--extra-arg=-Wno-unknown-warning-option"]
    # The bodies of the many library templates that nothing instantiates need no checking.
    common.append("--extra-arg=-fdelayed-template-parsing")
    (build / "tidy").mkdir(exist_ok=True)
    jobs = []
    for number, unit in enumerate(units):
        joined = build / "tidy" / f"unit{number}{unit.sources[0].suffix}"
        joined.write_text("".join(f'#include "{path}"  // NOLINT\n' for path in unit.sources))
        jobs.append([*common, str(joined), "--", *unit.flags])
    # For a source that is built some other way, clang-tidy borrows the flags of its nearest kin.
    roots = map(Path.cwd().joinpath, ("lib", "lib/include", "drivers", "test"))
    paths = [f"--extra-arg=-I{folder}" for folder in roots]
    jobs += [[*common, *paths, f"-p={build}", str(source)] for source in sorted(strays)]

    with ThreadPoolExecutor(int(os.environ.get("JOBS", len(os.sched_getaffinity(0))))) as pool:
        return 0 if all(list(pool.map(lambda job: tidy(build, job), jobs))) else 1


if __name__ == "__main__":
    sys.exit(main())
