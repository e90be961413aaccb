"""A Spring Boot service under load: what profiling costs it, a soak with rotation and push, and faults."""

import argparse
import http.client
import json
import random
import signal
import socket
import subprocess
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from statistics import geometric_mean

from common import (
    ASCRIBE,
    ASYNC_PROFILER,
    REPOSITORY,
    TOOLS,
    Words,
    jdk_tool,
    print_heading,
    print_row,
    run,
    with_quartiles,
)

PRODUCTION = ["-e", "cpu,wall,alloc,lock", "-i", "50ms", "--alloc-interval", "16m"]
SOURCES = REPOSITORY / "bench/service"
JARS, RECEIVER = TOOLS / "spring", TOOLS / "otlp-receiver"
CLIENTS = 2
TURN_SECONDS = 0.2
WARM_UP_SECONDS = 8


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def running(words: Words, ending: int = signal.SIGKILL) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(ending)


def load(port: int, seconds: float, pause: float = 0) -> list[float]:
    """The latencies of clients that each send their next request once they have an answer."""

    def client(_: int) -> list[float]:
        connection, latencies = http.client.HTTPConnection("127.0.0.1", port, timeout=30), []
        end = time.monotonic() + seconds
        while (start := time.monotonic()) < end:
            connection.request("GET", "/items")
            connection.getresponse().read()
            latencies.append(time.monotonic() - start)
            time.sleep(pause)
        return latencies

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sorted(latency for latencies in pool.map(client, range(CLIENTS)) for latency in latencies)


@contextmanager
def shop(classes: Path) -> Iterator[tuple[int, int]]:
    port = free_port()
    java: Words = [jdk_tool(25, "java"), "-Xmx512m", "-XX:+EnableDynamicAgentLoading", "-cp", f"{classes}:{JARS}/*"]
    flags = ["--server.address=127.0.0.1", f"--server.port={port}", "--logging.level.root=off"]
    with running([*java, "shop.Shop", *flags]) as service:
        for _ in range(600):
            with suppress(ConnectionError):
                load(port, 0.1)
                break
            time.sleep(0.1)
        yield service.pid, port


@contextmanager
def by_jcmd(pid: int, start: list[str], stop: list[str]) -> Iterator[None]:
    run([jdk_tool(25, "jcmd"), str(pid), *start])
    yield
    run([jdk_tool(25, "jcmd"), str(pid), *stop])


def ratios_in_turns(port: int, plain_port: int, seconds: float) -> tuple[float, float]:
    """Throughput and p99 of one service over the other's. Short turns cancel the changing speed of the machine."""
    own: list[float] = []
    plain: list[float] = []
    for _ in range(round(seconds / TURN_SECONDS / 2)):
        own += load(port, TURN_SECONDS)
        plain += load(plain_port, TURN_SECONDS)
    own_p99, plain_p99 = (sorted(latencies)[len(latencies) * 99 // 100] for latencies in (own, plain))
    return len(own) / len(plain), own_p99 / plain_p99


def cost(scratch: Path, rounds: int, seconds: float) -> None:
    with zipfile.ZipFile(ASYNC_PROFILER) as jar:
        peer = jar.extract("linux-x64/libasyncProfiler.so", scratch)
    options = f'"start,event=cpu,interval=50ms,wall=50ms,alloc=16m,lock=100us,file={scratch}/peer.jfr"'
    record: Words = [ASCRIBE, "record", "-q", *PRODUCTION, "--rotate", "1m", "-o", scratch / "p", "-p"]
    # JFR comes last, since it has classes compiled again.
    profilers: dict[str, Callable[[int], AbstractContextManager[object]]] = {
        "none": nullcontext,
        "ascribe": lambda pid: running([*record, str(pid)], signal.SIGTERM),
        "async-profiler": lambda pid: by_jcmd(
            pid, ["JVMTI.agent_load", peer, options], ["JVMTI.agent_load", peer, "stop"]
        ),
        "JFR": lambda pid: by_jcmd(pid, ["JFR.start", "name=a", "settings=profile"], ["JFR.stop", "name=a"]),
    }
    with shop(scratch) as first, shop(scratch) as second:
        ratios_in_turns(first[1], second[1], 40)
        print_heading("Profiler", "Throughput", "p99")
        for name, profiler in profilers.items():
            # Each service has its turn under the profiler, which cancels what differs between the two.
            halves = []
            for (pid, port), (_, plain_port) in [(first, second), (second, first)]:
                with profiler(pid):
                    load(port, WARM_UP_SECONDS)
                    halves.append([ratios_in_turns(port, plain_port, seconds) for _ in range(rounds)])
            pairs = list(zip(*halves, strict=True))
            changes = [[100 * (geometric_mean([a[at], b[at]]) - 1) for a, b in pairs] for at in (0, 1)]
            print_row([name, *(with_quartiles(change, "%") for change in changes)])


@contextmanager
def receiver(port: int, totals: dict[tuple[str, int], int]) -> Iterator[subprocess.Popen[str]]:
    """Keeps each profile's total by its metric and start, so one that was sent twice counts once."""
    with running([RECEIVER, f"127.0.0.1:{port}"]) as process:

        def read() -> None:
            for line in process.stdout or []:
                if len(words := line.split()) == 4:
                    totals[words[1], int(words[2])] = int(words[3])

        threading.Thread(target=read, daemon=True).start()
        yield process


def total(profile: Path, metric: str, *query: str) -> int:
    return int(
        json.loads(run([ASCRIBE, "report", profile, "--json", "--top", "1", "--metric", metric, *query]))["total"]
    )


def soak(scratch: Path, minutes: int) -> None:
    folder, target, totals = scratch / "soak", free_port(), dict[tuple[str, int], int]()
    flags = ["--rotate", "30s", "--keep", "5MB", "--push", f"http://127.0.0.1:{target}"]
    print_heading("Minute", "The recorder's memory", "Its CPU", "Largest folder", "Chunks received")
    with (
        shop(scratch) as (pid, port),
        receiver(target, totals),
        running(
            [ASCRIBE, "record", "-q", *PRODUCTION, *flags, "-o", folder, "-p", str(pid)], signal.SIGTERM
        ) as recorder,
    ):
        largest = 0
        for minute in range(1, minutes + 1):
            for _ in range(12):
                load(port, 5, pause=0.05)
                with suppress(FileNotFoundError):
                    largest = max(largest, sum(path.stat().st_size for path in folder.rglob("*")))
            if minute % 5 == 0:
                fields = Path(f"/proc/{recorder.pid}/stat").read_text().rpartition(")")[2].split()
                memory, cpu = int(fields[21]) * 4096 / 1e6, (int(fields[11]) + int(fields[12])) / (60 * minute)
                chunks = sum(metric == "cpu" for metric, _ in totals)
                print_row([str(minute), f"{memory:.0f} MB", f"{cpu:.1f}%", f"{largest / 1e6:.1f} MB", str(chunks)])


def trial(scratch: Path, number: int) -> bool:
    """The profile has all but the second before the fault, and the receiver gets all that is in the profile."""
    victim, number_of_signal = number % 3, [signal.SIGKILL, signal.SIGSTOP][number // 3 % 2]
    folder, target, totals = scratch / f"trial-{number}", free_port(), dict[tuple[str, int], int]()
    record: Words = [ASCRIBE, "record", "-q", *PRODUCTION, "--rotate", "1s", "-o", folder]
    record = [*record, "--push", f"http://127.0.0.1:{target}"]
    with running([jdk_tool(25, "java"), "-XX:+EnableDynamicAgentLoading", "-cp", scratch, "Pulse"]) as service:
        assert service.stdout and service.stdout.readline()
        with receiver(target, totals) as collector, running([*record, "-p", str(service.pid)]) as recorder:
            time.sleep(2 + random.Random(number).uniform(0, 1))
            struck, process = time.time(), [collector, recorder, service][victim]
            process.send_signal(number_of_signal)
            time.sleep(1)
            is_unharmed = victim == 2 or service.poll() is None
    with receiver(target, totals):
        run([*record, "--", "true"])
        time.sleep(0.2)
    since = time.strftime("%FT%T", time.gmtime(struck - 1)) + f".{int(struck % 1 * 1000):03}Z"
    until = time.strftime("%FT%T", time.gmtime(struck + 0.999)) + "Z"
    received = sum(value for (metric, _), value in totals.items() if metric == "cpu")
    return is_unharmed and total(folder, "cpu", "--from", since, "--to", until) > 0 and received == total(folder, "cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["cost", "soak", "faults"])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=4, help="of each half of a round")
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--trials", type=int, default=50)
    options = parser.parse_args()
    if not JARS.exists():
        run(["mvn", "-q", "-B", "-f", SOURCES / "pom.xml", "dependency:copy-dependencies", f"-DoutputDirectory={JARS}"])
    if not RECEIVER.exists():
        run(["go", "build", "-C", SOURCES / "receiver", "-o", RECEIVER])
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        run([jdk_tool(25, "javac"), "-cp", f"{JARS}/*", "-d", scratch, *SOURCES.glob("*.java")])
        if options.part == "cost":
            cost(scratch, options.rounds, options.seconds)
        elif options.part == "soak":
            soak(scratch, options.minutes)
        else:
            with ThreadPoolExecutor(2) as pool:
                passed = list(pool.map(lambda number: trial(scratch, number), range(options.trials)))
            failed = [number for number, has_passed in enumerate(passed) if not has_passed]
            print(f"{sum(passed)} of {len(passed)} trials passed; these failed: {failed}")
            raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
