#!/usr/bin/env python3
"""Runs clang-tidy on the project's C++, or on the folders and files that are named.

Most of clang-tidy's time goes on library headers, so the files of a folder are checked together, as one
translation unit. Files whose private names clash are then checked apart, which is slower.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("bench", "cli", "examples", "include", "integrations", "python", "src", "tests")
CLANG_TIDY = "clang-tidy-19"
COMPILE_ERROR = re.compile(r"^(?:(.+?):\d+:\d+: )?error: (.*) \[clang-diagnostic-error\]$", re.MULTILINE)
PRECOMPILED_HEADER = re.compile(r'-include ("[^"]*cmake_pch\.hxx"|\S*cmake_pch\.hxx)')
# A file that includes one of these is checked alone. Highway includes it again for each instruction set, and
# the driver's declarations clash with the stand-in's definitions.
SOLITARY_HEADER = re.compile(r"foreach_target\.h|<cuda\.h>")
# Names from neighbouring files would count as shadowed.
EXTRA_FLAGS = ("-Wno-shadow", "-Wno-unknown-warning-option", "-ferror-limit=0")


@dataclass(frozen=True)
class Unit:
    files: tuple[Path, ...]
    flags: tuple[str, ...]

    def __str__(self) -> str:
        first = self.files[0].relative_to(ROOT)
        return str(first) if len(self.files) == 1 else f"{first.parent} ({len(self.files)} files)"


def parsing_flags(command: str) -> tuple[str, ...]:
    """Leaves out files, optimisation, and g++'s precompiled headers, which clang cannot read."""
    words = iter(shlex.split(PRECOMPILED_HEADER.sub("", command))[1:])
    flags = []
    for word in words:
        if word in ("-o", "-c", "-Xclang"):
            next(words)
        elif not word.startswith("-O") and word not in ("-Winvalid-pch", "-Werror"):
            flags.append(word)
    return tuple(flags)


def sources_in(compiled: Path) -> list[Path]:
    """The file itself, or those that CMake has joined in it."""
    if compiled.parent.name != "Unity":
        return [compiled]
    return [Path(name).resolve() for name in re.findall(r'#include "(.*)"', compiled.read_text())]


def find_units(build: Path, wanted: list[Path]) -> list[Unit]:
    groups = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        for file in sources_in(Path(entry["file"]).resolve()):
            if (
                file.suffix == ".cpp"
                and not file.is_relative_to(build)
                and any(map(file.is_relative_to, wanted))
            ):
                place = file if SOLITARY_HEADER.search(file.read_text()) else file.parent
                groups[place, parsing_flags(entry["command"])].append(file)
    units = [Unit(tuple(sorted(set(files))), flags) for (_, flags), files in groups.items()]
    return sorted(units, key=lambda unit: -sum(file.stat().st_size for file in unit.files))


def run_clang_tidy(unit: Unit) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as source:
        source.writelines(f'#include "{file}"\n' for file in unit.files)
        source.flush()
        ours = f"^{re.escape(str(ROOT))}/({'|'.join(FOLDERS)})/"
        options = [
            f"--config-file={ROOT / '.clang-tidy'}",
            f"--header-filter={ours}",
            r"--exclude-header-filter=\.cuh$",
        ]
        command = [CLANG_TIDY, "--quiet", *options, source.name, "--", *unit.flags, *EXTRA_FLAGS]
        return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def divide(unit: Unit, faulty: set[Path]) -> list[Unit]:
    """The files that did not compile and the rest; or, where that divides nothing, two halves."""
    apart = faulty & set(unit.files)
    if len(apart) in (0, len(unit.files)):
        apart = set(unit.files[1::2])
    return [Unit(tuple(sorted(files)), unit.flags) for files in (set(unit.files) - apart, apart)]


def is_clean(unit: Unit) -> bool:
    began = time.monotonic()
    done = run_clang_tidy(unit)
    errors = COMPILE_ERROR.findall(done.stdout)
    if errors and len(unit.files) > 1:
        clashes = "".join(f"\n  {file}: {message}" for file, message in errors[:10])
        print(f"{unit}: checking again in parts, because together they give{clashes}", flush=True)
        results = [is_clean(part) for part in divide(unit, {Path(file) for file, _ in errors})]
        return all(results)
    findings = done.stdout or (done.stderr if done.returncode != 0 else "")
    print(
        f"{findings}{unit}: {'FAILED' if done.returncode else 'clean'}, {time.monotonic() - began:.0f} s",
        flush=True,
    )
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "paths", nargs="*", type=Path, default=[ROOT / name for name in FOLDERS], metavar="PATH"
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a configured build folder")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    units = find_units(arguments.build.resolve(), [path.resolve() for path in arguments.paths])
    if not units:
        parser.error("the build compiles no C++ file there")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        return 0 if all(list(pool.map(is_clean, units))) else 1


if __name__ == "__main__":
    sys.exit(main())
