"""The time and memory that a `prism` command takes, as a user runs it."""

import subprocess
import sys
import time
from pathlib import Path

PRISM = Path(sys.executable).with_name("prism")

# The command is started from a small process, because a child inherits its parent's peak memory.
WRAPPER_SCRIPT = (
    "import resource, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def measure_command(*arguments: object) -> str:
    """Run `prism` and return its time and peak memory as two cells of a Markdown table."""
    command = map(str, [PRISM, *arguments])
    start = time.perf_counter()
    peak = int(subprocess.check_output([sys.executable, "-c", WRAPPER_SCRIPT, *command]))
    gigabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
    return f"{time.perf_counter() - start:.1f} s | {gigabytes:.2f} GB"


def measure_tables(*arguments: object, out: Path) -> tuple[str, str]:
    """Return the cells of `measure_command`, and one for the time to the last table."""
    start = time.time()
    cost = measure_command(*arguments, "--out", out)
    return cost, f"{max(file.stat().st_mtime for file in out.glob('tables/*')) - start:.1f} s"
