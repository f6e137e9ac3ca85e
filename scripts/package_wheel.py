"""Builds a wheel that carries the libraries it needs, and their licences. `make wheel` runs this."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SYSTEM_DOCS = Path("/usr/share/doc")
COMMON_LICENCES = Path("/usr/share/common-licenses")


def tool(*words: str | Path) -> None:
    if subprocess.run([sys.executable, "-m", *words], check=False).returncode != 0:
        sys.exit(f"error: {words[0]} failed, as it says above")


def only(folder: Path, pattern: str = "*") -> Path:
    [path] = folder.glob(pattern)
    return path


def compiled_in() -> list[str]:
    """The system packages whose headers became part of the code."""
    return re.findall(r"^[\w-]+", (ROOT / "cmake/libraries.txt").read_text(), re.MULTILINE)


def carried(tree: Path) -> list[str]:
    """The system packages that auditwheel took libraries from."""
    listing = json.loads(only(tree, "*.dist-info/sboms/*.json").read_text())
    packages = [part["name"] for part in listing["components"] if part["purl"].startswith("pkg:deb/")]
    libraries = sorted(path.name for path in (tree / "camshaft.libs").iterdir())
    if len(packages) != len(libraries):
        sys.exit(
            f"error: apt installed only {', '.join(packages)}, so the licences of some of these are unknown: "
            f"{', '.join(libraries)}\n  hint: build the wheel on Debian or Ubuntu, with their packages"
        )
    return packages


def add_licences(tree: Path) -> None:
    folder = only(tree, "*.dist-info") / "licenses/third-party"
    folder.mkdir(parents=True)
    for package in {*compiled_in(), *carried(tree)}:
        notice = SYSTEM_DOCS / package / "copyright"
        if not notice.is_file():
            sys.exit(f"error: {notice} is missing\n  hint: as root, run: apt-get reinstall {package}")
        shutil.copyfile(notice, folder / f"{package}.txt")
    # Debian's notices point there for the full texts.
    shutil.copytree(COMMON_LICENCES, folder / COMMON_LICENCES.name)
    nanobind = metadata.distribution("nanobind")
    (folder / "nanobind.txt").write_text(str(nanobind.read_text("licenses/LICENSE")))
    # nanobind has this inside, with its licence at the top of the header.
    header = nanobind.locate_file("nanobind/ext/robin_map/include/tsl/robin_map.h").read_text()
    (folder / "robin-map.txt").write_text(header.partition("#ifndef")[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder that is kept, so that the next build is quick")
    parser.add_argument("output", type=Path, help="the folder for the wheel")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as scratch:
        plain, repaired, unpacked = (Path(scratch, step) for step in ("plain", "repaired", "unpacked"))
        settings = ["--no-deps", "--no-build-isolation", f"--config-settings=build-dir={arguments.build}"]
        tool("pip", "wheel", "--verbose", "--disable-pip-version-check", *settings, "-w", plain, ROOT)
        # The last step compresses it.
        tool("auditwheel", "repair", "--zip-compression-level=0", "-w", repaired, only(plain))
        tool("wheel", "unpack", "--dest", unpacked, only(repaired))
        add_licences(only(unpacked))
        tool("wheel", "pack", "--dest-dir", arguments.output, only(unpacked))


if __name__ == "__main__":
    main()
