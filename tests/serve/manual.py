import re

from support import ROOT


def examples(heading, language):
    """The code blocks in one section of docs/serving.md."""
    section = (ROOT / "docs/serving.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)
