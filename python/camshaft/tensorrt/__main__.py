"""Runs Python with Camshaft standing in for `import tensorrt`, there and in the processes that it starts.

usage: python -m camshaft.tensorrt SCRIPT [ARGUMENT...]
       python -m camshaft.tensorrt -m MODULE [ARGUMENT...]
       python -m camshaft.tensorrt PROGRAM [ARGUMENT...]     one on the PATH, such as yolo
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path


def _command_for(words: list[str]) -> list[str]:
    # A folder that Python cannot run, such as a project called yolo, must not hide the program.
    if words[0].startswith("-") or Path(words[0]).is_file() or Path(words[0], "__main__.py").is_file():
        return [sys.executable, *words]
    # An environment that is not activated has its programs too.
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if program := shutil.which(words[0], path=folders):
        return [program, *words[1:]]
    sys.exit(f"error: there is no script or program {words[0]!r}")


def main(words: list[str]) -> None:
    if not words or words[0] in ("-h", "--help"):
        print(__doc__, file=sys.stdout if words else sys.stderr)
        sys.exit(0 if words else 2)
    command = _command_for(words)
    folders = [str(Path(__file__).parent / "_alias"), os.environ.get("PYTHONPATH")]
    os.execve(command[0], command, os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))})


if __name__ == "__main__":
    main(sys.argv[1:])
