"""Draws the README's chart from the first table in docs/performance.md that has FP16 and PyTorch columns.

example:
  pip install matplotlib
  python bench/chart.py
"""

import argparse
import itertools
import re
import sys
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
# The chart has no background, so each of these has to stand out from both white and near black.
INK, OURS, PEERS = "#737d8a", "#1f7fe8", "#9aa3ad"
FONTS = ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"]


@dataclass(frozen=True)
class Time:
    ms: float
    label: str  # With the table's own digits, and any remark that follows them, such as "(H100)".


@dataclass(frozen=True)
class Pair:
    name: str
    ours: Time
    peer: Time

    @property
    def speed_up(self) -> float:
        return self.peer.ms / self.ours.ms


def cells_of(line: str) -> list[str]:
    return [cell.replace("`", "").replace("**", "").strip() for cell in line.strip().strip("|").split("|")]


def time_in(cell: str) -> Time | None:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)(.*)", cell)
    return Time(float(match[1]), f"{match[1]} ms{match[2]}") if match and float(match[1]) > 0 else None


def column_for(headings: list[str], pattern: str) -> int | None:
    return next((index for index, text in enumerate(headings) if re.fullmatch(pattern, text)), None)


def read_table(page: str) -> tuple[str, list[Pair]]:
    """The card that the table's section names first, and the rows that have both times."""
    lines = page.splitlines()
    for number, line in enumerate(lines):
        headings = cells_of(line) if line.startswith("|") else []
        ours, peer = (column_for(headings, name + r".*\bms\b.*") for name in ("(FP16|Camshaft)", "PyTorch"))
        if ours is None or peer is None:
            continue
        section = "\n".join(lines[:number]).rpartition("\n## ")[2]
        card = re.search(r"NVIDIA\s+(?:[A-Z]\w*\s+)*?[A-Z]*\d+\w*", section)
        if card is None:
            raise ValueError('the section of the table does not name its card, as in "NVIDIA H200"')
        rows = map(cells_of, itertools.takewhile(lambda row: row.startswith("|"), lines[number + 2 :]))
        times = [(row[0], time_in(row[ours]), time_in(row[peer])) for row in rows]
        if pairs := [Pair(name, left, right) for name, left, right in times if left and right]:
            return " ".join(card[0].split()), pairs
    raise ValueError('no table has times under both "FP16, ms" and "PyTorch, ms"')


def draw(card: str, pairs: list[Pair], path: Path) -> None:
    """A bar's length is its speed relative to PyTorch, since the times span two orders of magnitude."""
    import matplotlib
    from matplotlib.figure import Figure

    # Text stays text, and nothing in the file depends on the time or on chance.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "camshaft", "text.parse_math": False})
    matplotlib.rcParams.update({"font.sans-serif": FONTS, "font.size": 10, "text.color": INK})
    heading, height = 0.7, 0.8 + 0.42 * len(pairs)  # In inches.
    figure = Figure(figsize=(8, height))
    axes = figure.add_axes((0.2, 0.1 / height, 0.79, 1 - (heading + 0.1) / height))
    axes.set_axis_off()
    axes.set(xlim=(0, 1.32 * max(1, *(pair.speed_up for pair in pairs))), ylim=(len(pairs) - 0.5, -0.5))

    places = range(len(pairs))
    speed_ups = [pair.speed_up for pair in pairs]
    ours = axes.barh([place - 0.2 for place in places], speed_ups, 0.36, color=OURS, label="Camshaft")
    peers = axes.barh([place + 0.2 for place in places], 1, 0.36, color=PEERS, label="PyTorch")
    labels = [
        f"{pair.speed_up:.2f}\N{MULTIPLICATION SIGN} \N{MIDDLE DOT} {pair.ours.label}" for pair in pairs
    ]
    axes.bar_label(ours, labels, padding=5, color=OURS, fontsize=9.5, fontweight="bold")
    axes.bar_label(peers, [pair.peer.label for pair in pairs], padding=5, fontsize=9.5)
    for place, pair in enumerate(pairs):
        axes.annotate(pair.name, (0, place), (-8, 0), textcoords="offset points", ha="right", va="center")

    figure.text(0.01, 1 - 0.28 / height, f"FP16 inference on one {card}", fontsize=13, fontweight="bold")
    figure.text(0.01, 1 - 0.52 / height, "Speed relative to PyTorch, by network:batch. Longer is faster.")
    figure.legend(loc="upper right", ncols=2, frameon=False, handlelength=1, columnspacing=1.2)
    figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("page", nargs="?", type=Path, default=DOCS / "performance.md", help="holds the table")
    parser.add_argument("-o", "--output", type=Path, default=DOCS / "performance.svg", metavar="FILE")
    given = parser.parse_args()
    try:
        card, pairs = read_table(given.page.read_text(encoding="utf-8"))
        draw(card, pairs, given.output)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"drew {len(pairs)} rows for the {card} in {given.output}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
