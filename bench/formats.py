"""Times `ascribe report` on a large JFR file and a large pprof file, beside the tools that come with them."""

import argparse
import gzip
import random
import tempfile
from pathlib import Path

from common import ASCRIBE, REPOSITORY, TOOLS, Words, compare, jdk_tool, print_heading, run, synthetic_stacks


def record_jfr(scratch: Path, copies: int) -> Path:
    """A short, dense recording of a compiler at work. Chunks are independent, so copies of them make a long one."""
    once, long = scratch / "once.jfr", scratch / "long.jfr"
    settings = f"filename={once},settings=profile,jdk.ExecutionSample#period=1ms,allocation-profiling=maximum"
    sources = [path for folder in ["tests/truth", "tests/programs"] for path in (REPOSITORY / folder).glob("*.java")]
    run([jdk_tool(25, "javac"), f"-J-XX:StartFlightRecording={settings}", "-d", scratch / "classes", *sources])
    long.write_bytes(once.read_bytes() * copies)
    return long


def write_pprof(scratch: Path, stacks: int) -> Path:
    text, profile = scratch / "stacks.txt.gz", scratch / "large.pb.gz"
    draws = random.Random(1)
    with gzip.open(text, "wt", compresslevel=1) as out:
        out.writelines(f"{';'.join(stack)} {draws.randint(1, 99)}\n" for stack in synthetic_stacks(stacks))
    run([ASCRIBE, "export", text, "--format", "pprof", "-o", profile])
    return profile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=100, help="of the JFR recording")
    parser.add_argument("--stacks", type=int, default=300_000, help="in the pprof file")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        jfr, pprof = record_jfr(Path(directory), options.copies), write_pprof(Path(directory), options.stacks)
        print_heading("Input", "ascribe", "Peer", "Peer's time / ascribe's", "Peer's memory / ascribe's")
        peers: list[Words] = [[jdk_tool(25, "jfr"), "view", "hot-methods"], [TOOLS / "pprof", "-top"]]
        for file, peer in zip([jfr, pprof], peers, strict=True):
            title = f"{file.name}, {file.stat().st_size / 1e6:.0f} MB"
            compare(title, [ASCRIBE, "report", file], [*peer, file], options.rounds)


if __name__ == "__main__":
    main()
