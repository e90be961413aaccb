"""Kills the program, kills or stops the recorder, or fills its disk, at random moments.

The program must be unharmed unless it was the one killed, and the profile must open with all but its last second,
marked as incomplete. The disks are small ones in memory, in a mount namespace of this command's own.
"""

import argparse
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import ASCRIBE, print_heading, print_row, run
from enduring import PATIENCE, Harm, Program, Running, build_programs, recorder, require

RECORDINGS = [
    ("JDK 17", "-e cpu"),
    ("C++", "-e cpu"),
    ("JDK 25", "-e cpu,wall,alloc,lock"),
    ("C++", "-e cpu,data,alloc"),
    ("JDK 8", "-e cpu --engine signal"),
    ("C++", "-e cpu,wall --engine signal"),
    ("JDK 21", "-e cpu --engine perf --rotate 1s"),
]


def kill_the_program(running: Running, _disk: Path) -> None:
    os.kill(running.pid, signal.SIGKILL)
    require(running.process.wait(PATIENCE) == -signal.SIGKILL, "the recorder did not end as its command did")


def kill_the_recorder(running: Running, _disk: Path) -> None:
    running.process.kill()
    running.check_alive()
    running.check_last_words()
    require(not running.line(), "the program printed more")


def stop_the_recorder(running: Running, _disk: Path) -> None:
    """It is killed only once the program has ended without it."""
    running.process.send_signal(signal.SIGSTOP)
    running.check_alive()
    running.check_last_words()
    deadline, stat = time.monotonic() + PATIENCE, Path(f"/proc/{running.pid}/stat")
    while (fields := stat.read_text().rpartition(")")[2].split())[0] != "Z" or fields[17] != "1":
        require(time.monotonic() < deadline, "the program cannot exit")
        time.sleep(0.02)
    require(os.waitstatus_to_exitcode(int(fields[49])) == 7, f"the program ended with wait status {fields[49]}")
    running.process.kill()


def fill_the_disk(running: Running, disk: Path) -> None:
    with contextlib.suppress(OSError), (disk / "ballast").open("wb", buffering=0) as ballast:
        while ballast.write(bytes(1 << 20)):
            pass
    time.sleep(1)
    running.check_alive()
    running.check_exit()


Fault = Callable[[Running, Path], None]
FAULTS: list[Fault] = [kill_the_program, kill_the_recorder, stop_the_recorder, fill_the_disk]


def check_profile(profile: Path, ready: float, struck: float) -> None:
    """Each half second from the program's start to a second before the fault has samples."""

    def read(*query: str) -> dict[str, object]:
        opened = subprocess.run([ASCRIBE, "report", profile, "--json", *query], capture_output=True, check=False)
        require(opened.returncode == 0, f"the profile does not open: {opened.stderr!r}")
        return dict(json.loads(opened.stdout))

    def utc(seconds: float) -> str:
        return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{int(seconds % 1 * 1000):03}Z"

    quality = read()["quality"]
    require(isinstance(quality, dict) and quality["status"] == "incomplete", f"the profile says {quality}")
    if struck - 1 > ready:
        require(read("--from", utc(struck - 1))["total"], "more than the last second is missing")
    end = struck - 1
    while end - 0.5 > ready:
        require(read("--from", utc(end - 0.5), "--to", utc(end))["total"], f"{struck - end:.1f} s before is missing")
        end -= 0.5


def trial(fault: Fault, program: Program, flags: str, delay: float, disk: Path) -> bool:
    disk.mkdir()
    run(["mount", "-t", "tmpfs", "-o", "size=16m", "disk", disk])
    try:
        running = Running(program, 20, [*recorder(flags, disk / "profile"), "--"])
        ready = time.time()
        time.sleep(delay)
        struck = time.time()
        fault(running, disk)
        running.process.wait(PATIENCE)
        check_profile(disk / "profile", ready, struck)
    except (Harm, OSError, subprocess.TimeoutExpired) as harm:
        print(f"{fault.__name__} after {delay:.2f} s, on {program.name} with {flags}: {harm}", file=sys.stderr)
        return False
    finally:
        run(["umount", "--lazy", disk])
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--at-once", type=int, default=2, metavar="TRIALS")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.in_namespace:
        unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
        os.execvp("unshare", [*unshare, sys.executable, *sys.argv, "--in-namespace"])
    draws = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(options.at_once) as pool:
        programs, outcomes = build_programs(Path(directory)), []
        for number in range(options.trials):
            fault, (name, flags) = FAULTS[number % len(FAULTS)], RECORDINGS[number % len(RECORDINGS)]
            disk = Path(directory, f"disk-{number}")
            outcomes.append(pool.submit(trial, fault, programs[name], flags, draws.uniform(0, 3), disk))
        passed = [outcome.result() for outcome in outcomes]
    print_heading("Fault", "Trials", "Passed")
    for index, fault in enumerate(FAULTS):
        own = passed[index :: len(FAULTS)]
        print_row([fault.__name__.replace("_", " ").capitalize(), str(len(own)), str(sum(own))])
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
