"""What a scope of the tagging API costs while ascribe records, beside timing the same step with the clock."""

import tempfile
from pathlib import Path
from statistics import median

from common import ASCRIBE, REPOSITORY, Words, jdk_tool, print_heading, print_row, run

ROUNDS = 9
API, PROGRAMS = REPOSITORY / "crates/tags", REPOSITORY / "bench/tags"


def build(scratch: Path) -> dict[str, Words]:
    rustc, library = ["rustc", "--edition", "2024", "-O"], scratch / "libascribe_tags.rlib"
    run(["cc", "-O2", "-Wall", "-Wextra", "-Werror", "-I", API / "include", PROGRAMS / "scopes.c", "-o", scratch / "c"])
    run([*rustc, "--crate-type", "lib", "--crate-name", "ascribe_tags", API / "src/lib.rs", "-o", library])
    run([*rustc, "--extern", f"ascribe_tags={library}", PROGRAMS / "scopes.rs", "-o", scratch / "rust"])
    run([jdk_tool(25, "javac"), "-d", scratch, API / "java/ascribe/Tag.java", PROGRAMS / "Scopes.java"])
    return {"C": [scratch / "c"], "Rust": [scratch / "rust"], "Java": [jdk_tool(25, "java"), "-cp", scratch, "Scopes"]}


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        print_heading("Language", "A scope adds", "Two readings of the clock add", "Ratio")
        for language, command in build(scratch).items():
            profiles = [scratch / f"{language}-{number}" for number in range(ROUNDS)]
            lines = [run([ASCRIBE, "record", "-q", "-o", profile, "--", *command]) for profile in profiles]
            rounds = [[float(word) for word in line.split()] for line in lines]
            scope, clock = (median(times[column] - times[0] for times in rounds) for column in (1, 2))
            print_row([language, f"{scope:.1f} ns", f"{clock:.0f} ns", f"{scope / clock:.2f}"])


if __name__ == "__main__":
    main()
