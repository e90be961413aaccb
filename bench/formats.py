"""Times `ascribe report` on large JFR files and a large pprof file, beside the tools that come with them."""

import argparse
import gzip
import random
import tempfile
import zipfile
from pathlib import Path

from common import (
    ASCRIBE,
    ASYNC_PROFILER,
    REPOSITORY,
    TOOLS,
    Words,
    compare,
    jdk_tool,
    print_heading,
    run,
    synthetic_stacks,
)


def record_jfr(scratch: Path, copies: int) -> Path:
    """A short, dense recording of a compiler at work. Chunks are independent, so copies of them make a long one."""
    once, long = scratch / "once.jfr", scratch / "long.jfr"
    settings = f"filename={once},settings=profile,jdk.ExecutionSample#period=1ms,allocation-profiling=maximum"
    sources = list((REPOSITORY / "tests/truth").glob("*.java"))
    run(
        [
            jdk_tool(25, "javac"),
            f"-J-XX:StartFlightRecording={settings}",
            "--release",
            "17",
            "-d",
            scratch / "classes",
            *sources,
        ]
    )
    long.write_bytes(once.read_bytes() * copies)
    return long


def record_dense_jfr(scratch: Path, copies: int) -> Path:
    """Chunks that are mostly samples, as a service's are, where the compiler's are mostly names."""
    once, dense = scratch / "wall.jfr", scratch / "dense.jfr"
    with zipfile.ZipFile(ASYNC_PROFILER) as jar:
        agent = jar.extract("linux-x64/libasyncProfiler.so", scratch)
    options = f"-agentpath:{agent}=start,event=wall,interval=100us,nobatch,jfr,file={once}"
    run([jdk_tool(17, "java"), options, "-Dseconds=3", "-cp", scratch / "classes", "Split"])
    dense.write_bytes(once.read_bytes() * copies)
    return dense


def write_pprof(scratch: Path, stacks: int) -> Path:
    text, profile = scratch / "stacks.txt.gz", scratch / "large.pb.gz"
    draws = random.Random(1)
    with gzip.open(text, "wt", compresslevel=1) as out:
        out.writelines(f"{';'.join(stack)} {draws.randint(1, 99)}\n" for stack in synthetic_stacks(stacks))
    run([ASCRIBE, "export", text, "--format", "pprof", "-o", profile])
    return profile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=60, help="of each JFR recording")
    parser.add_argument("--stacks", type=int, default=200_000, help="in the pprof file")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        jfr, pprof = record_jfr(Path(directory), options.copies), write_pprof(Path(directory), options.stacks)
        print_heading("Input", "ascribe", "Peer", "Peer's time / ascribe's", "Peer's memory / ascribe's")
        view: Words = [jdk_tool(25, "jfr"), "view", "hot-methods"]
        top: Words = [TOOLS / "pprof", "-top"]
        for file, peer in [(jfr, view), (record_dense_jfr(Path(directory), options.copies), view), (pprof, top)]:
            title = f"{file.name}, {file.stat().st_size / 1e6:.0f} MB"
            compare(title, [ASCRIBE, "report", file], [*peer, file], options.rounds)


if __name__ == "__main__":
    main()
