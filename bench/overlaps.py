"""Lets several recorders come and go on one JVM, with random sources and at random moments.

They are interrupted, killed, or still at work when the JVM exits. It must go on, and end as it would without them.
"""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import print_heading, print_row
from enduring import PATIENCE, Harm, Program, Running, build_programs, recorder


def random_flags(draws: random.Random) -> str:
    sources = draws.sample(["cpu", "wall", "alloc", "lock", "nativemem"], draws.randint(1, 4))
    choices = [
        (1.0 if "alloc" in sources else 0, f"--alloc-interval {draws.choice(['1k', '8k', '512k'])}"),
        (0.2 if "cpu" in sources else 0, "--engine signal"),
        (0.4, f"--span {draws.choice(['Endure.contend', 'Stress.round'])}"),
        (0.2, "-i 100us"),
        (0.2, "--rotate 1s"),
    ]
    return " ".join(["-e", ",".join(sources), *(flags for chance, flags in choices if draws.random() < chance)])


def trial(program: Program, seed: int, scratch: Path) -> bool:
    draws, nowhere = random.Random(seed), subprocess.DEVNULL
    flags = random_flags(draws)
    is_launched = draws.random() < 0.4
    steps = [f"launch {flags}"] if is_launched else []
    running = Running(program, 5, [*recorder(flags, scratch / "launched"), "--"] if is_launched else [])
    recorders: list[subprocess.Popen[bytes]] = []
    try:
        for number in range(draws.randint(3, 7)):
            if recorders and draws.random() < 0.45:
                ending = draws.choice([signal.SIGINT, signal.SIGINT, signal.SIGKILL])
                draws.choice(recorders).send_signal(ending)
                steps.append(ending.name)
            else:
                steps.append(random_flags(draws) + draws.choice(["", " -d 0.1s", " -d 0.4s"]))
                words = recorder(f"{steps[-1]} -p {running.pid}", scratch / str(number))
                # A third recorder is refused, which is no harm.
                recorders.append(subprocess.Popen(words, stdin=nowhere, stdout=nowhere, stderr=nowhere))
            time.sleep(draws.uniform(0, 0.5))
            running.check_alive()
        for process in draws.sample(recorders, len(recorders) // 2):
            process.send_signal(signal.SIGINT)
        time.sleep(draws.uniform(0, 0.1))
        running.check_exit()
        for process in recorders:
            process.wait(PATIENCE)
    except (Harm, OSError, subprocess.TimeoutExpired) as harm:
        print(f"--seed {seed}, on {program.name}, after {'; '.join(steps)}: {harm}", file=sys.stderr)
        if running.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(running.pid, signal.SIGKILL)
        for process in recorders:
            process.kill()
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the first trial")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        jvms = [program for name, program in build_programs(Path(directory)).items() if name.startswith("JDK")]
        outcomes: dict[str, list[bool]] = {jvm.name: [] for jvm in jvms}
        for seed in range(options.seed, options.seed + options.trials):
            jvm = jvms[seed % len(jvms)]
            with tempfile.TemporaryDirectory() as scratch:
                outcomes[jvm.name].append(trial(jvm, seed, Path(scratch)))
    print_heading("JVM", "Trials", "Passed")
    for name, passed in outcomes.items():
        print_row([name, str(len(passed)), str(sum(passed))])
    sys.exit(0 if all(all(passed) for passed in outcomes.values()) else 1)


if __name__ == "__main__":
    main()
