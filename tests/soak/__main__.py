"""`make soak`: prints a line for each quiet point, and then the verdicts."""

import argparse
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from conftest import BUILD, CAIRN, clean_environment

from soak.run import Soak
from soak.servers import Servers

HEALTH_PATIENCE = 10  # Seconds.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="of load, quiet points aside")
    parser.add_argument("--pause", type=float, default=4, help="a client's mean, in seconds")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cairn", type=Path, default=CAIRN, help="the program to try")
    arguments = parser.parse_args()
    if not (arguments.minutes > 0 and arguments.pause > 0):
        parser.error("--minutes and --pause must be above 0")
    folder = Path(tempfile.mkdtemp(prefix="cairn-soak-"))

    @functools.cache
    def generate(shape):
        path = folder / f"{shape}.gguf"
        subprocess.run([BUILD / "tests" / "generate_model", shape, "Q8_0", path], check=True)
        return path

    def show_progress(line):
        print(time.strftime("%H:%M:%S"), line, flush=True)

    show_progress(f"{arguments.minutes:g} minutes with seed {arguments.seed}, in {folder}")
    with Servers(arguments.cairn, generate, clean_environment(), folder) as servers:
        soak = Soak(servers, arguments.seed, arguments.pause, HEALTH_PATIENCE, show_progress)
        report = soak.run(60 * arguments.minutes)
    print(report)
    clients, servers = sum(os.times()[:2]), sum(os.times()[2:4])
    show_progress(f"processor time: {clients:.0f} s in the clients, {servers:.0f} s in the servers")
    if report.failed():
        sys.exit(f"The soak failed. The servers' logs are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
