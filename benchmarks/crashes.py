"""Kill `prism run` at random moments, and compare the outcome with an undisturbed run's.

    python -m benchmarks.crashes STUDY.toml [--kills 20]

The study should be in float32, and long enough to outlast the kills. Each kill comes at a random
time after the command's start, or every second time after its sweep has saved something new.
"""

import argparse
import random
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.command import PRISM


def read_files(directory: Path, pattern: str) -> dict[Path, bytes]:
    return {file.relative_to(directory): file.read_bytes() for file in directory.glob(pattern)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--within", type=float, default=8, help="seconds from the start")
    args = parser.parse_args()
    rng, response_glob = random.Random(0), "sweeps/*/responses/*/*.parquet"
    with tempfile.TemporaryDirectory() as temp_directory:
        undisturbed, killed = Path(temp_directory, "undisturbed"), Path(temp_directory, "killed")
        command = [str(PRISM), "run", str(args.study), "--out"]
        subprocess.run([*command, undisturbed], check=True, capture_output=True)
        for kill in range(args.kills):
            before = read_files(killed, response_glob)
            unfinished = len(before) < len(read_files(undisturbed, response_glob))
            with subprocess.Popen(
                [*command, killed], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
            ) as run:
                while kill % 2 and unfinished and run.poll() is None:
                    time.sleep(0.02)
                    if len(list(killed.glob(response_glob))) > len(before):
                        break
                time.sleep(rng.uniform(0, args.within / (4 if kill % 2 and unfinished else 1)))
                exit_code = run.poll()
                run.kill()
                stderr = run.communicate()[1].decode()
            after = read_files(killed, response_glob)
            are_intact = before.items() <= after.items()
            print(f"Kill {kill + 1}: {len(after)} files saved, earlier ones intact: {are_intact}")
            if exit_code is not None:
                print(f"  The command had already ended, with status {exit_code}. {stderr[-300:]}")
        subprocess.run([*command, killed], check=True, capture_output=True)
        actual, expected = read_files(killed, "tables/*"), read_files(undisturbed, "tables/*")
        equal_count = sum(actual.get(name) == content for name, content in expected.items())
        print(f"{equal_count} of {len(expected)} tables are identical to the undisturbed run's.")


if __name__ == "__main__":
    main()
