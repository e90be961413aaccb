"""What `-e accel` costs a Java program on PoCL, and what following its findings gains in examples/Transformer.java."""

import argparse
import statistics
import tempfile
from pathlib import Path

from common import ASCRIBE, REPOSITORY, Words, jdk_tool, print_heading, print_row, report, run

TOKENS = 300
# The example runs this many more before it starts its clock.
WARM_UP_TOKENS = 20


def slowdown(quartiles: list[str]) -> str:
    low, median, high = (100 * (float(ratio) - 1) for ratio in quartiles)
    return f"{median:+.1f}% ({low:+.1f} to {high:+.1f})"


def totals(profile: Path) -> dict[str, int]:
    return {metric["name"]: metric["total"] for metric in report(profile)["metrics"]}


def overhead(java: Words, scratch: Path, blocks: int, milliseconds: int) -> None:
    profile = scratch / "loops"
    output = run(
        [ASCRIBE, "record", "-e", "accel", "-o", profile, "--", *java, "DeviceLoop", str(blocks), str(milliseconds)]
    )
    print_heading("A round", "Its time", "ascribe", "A wait after each kernel")
    for line in output.splitlines():
        name, *numbers = line.split("\t")
        print_row([name, f"{float(numbers[1]) / 1000:.0f} µs", slowdown(numbers[3:6]), slowdown(numbers[6:9])])
    recorded, counts = report(profile), totals(profile)
    commands = counts["launches"] + counts["transfers"]
    each = recorded["totals"]["recorder-cpu"] / commands / 1000
    print(
        f"\n{commands:,} commands, {recorded['quality']['lost']} lost; the recorder used {each:.1f} µs of CPU for each"
    )


def case_study(java: Words, scratch: Path, runs: int) -> None:
    def example(mode: str) -> Words:
        return [*java, "Transformer", REPOSITORY / "examples/transformer.cl", mode, str(TOKENS)]

    times: dict[str, list[int]] = {"plain": [], "tuned": []}
    for _ in range(runs):
        for mode, own in times.items():
            own.append(int(run(example(mode)).split()[-1]))
    print_heading("For each token", "Launches", "Transfers", "Bytes moved", "Time, unprofiled")
    for mode, own in times.items():
        run([ASCRIBE, "record", "-e", "accel", "-o", scratch / mode, "--", *example(mode)])
        counts = totals(scratch / mode)
        each = [
            f"{counts[name] / (TOKENS + WARM_UP_TOKENS):,.1f}" for name in ("launches", "transfers", "transfer-bytes")
        ]
        print_row([mode, *each, f"{statistics.median(own):,.0f} µs"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["overhead", "case-study"], help="the default is both")
    parser.add_argument("--blocks", type=int, default=240, help="turns of each mode in each loop")
    parser.add_argument("--milliseconds", type=int, default=3, help="the length of a turn")
    parser.add_argument("--runs", type=int, default=5, help="of each version of the example")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        sources = [
            REPOSITORY / name for name in ("bench/DeviceLoop.java", "examples/OpenCl.java", "examples/Transformer.java")
        ]
        run([jdk_tool(25, "javac"), "-d", scratch, *sources])
        java: Words = [jdk_tool(25, "java"), "--enable-native-access=ALL-UNNAMED", "-cp", scratch]
        if arguments.part != "case-study":
            overhead(java, scratch, arguments.blocks, arguments.milliseconds)
        if arguments.part != "overhead":
            case_study(java, scratch, arguments.runs)


if __name__ == "__main__":
    main()
