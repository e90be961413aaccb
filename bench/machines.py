"""Records programs that know their profile in guests: on several kernels and processors, and with few privileges.

Where ascribe refuses or warns, the remedy that it names is applied, and the recording must then be right.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from common import ASCRIBE, REPOSITORY, TOOLS, Words, jdk_tool, print_heading, print_row, report, run
from guests import ARM, X86, Guest, Processor, kernel, pack, system

TRUTH = REPOSITORY / "tests/truth"
ARM_ASCRIBE = Path(os.environ.get("ASCRIBE_AARCH64", REPOSITORY / "target/aarch64-unknown-linux-gnu/release/ascribe"))
LEAST_COMPLETE, LARGEST_ERROR = 98, 5
JAVA = "java -XX:+EnableDynamicAgentLoading -XX:+UseSerialGC -Dseconds=$SECONDS_TO_RUN -cp /classes"


@dataclass(frozen=True)
class Machine:
    processor: Processor
    kernel_suite: str
    flavour: str
    system_suite: str = "bookworm"
    cpus: int = 2
    java_seconds: int = 6


@dataclass(frozen=True)
class Setting:
    is_root: bool
    paranoid: int = 2
    yama: int = 0


@dataclass(frozen=True)
class Workload:
    command: str
    is_attached: bool = False
    flags: str = ""


MACHINES = {
    "5.10": Machine(X86, "bullseye", "cloud-amd64"),
    "6.1": Machine(X86, "bookworm", "cloud-amd64"),
    "6.12": Machine(X86, "trixie", "cloud-amd64"),
    # One host thread emulates all of its CPUs, so that an attach takes seconds.
    "6.1-64-cpus": Machine(X86, "bookworm", "cloud-amd64", cpus=64, java_seconds=30),
    "6.1-aarch64": Machine(ARM, "bookworm", "cloud-arm64"),
    "6.12-aarch64-16k": Machine(ARM, "trixie", "arm64-16k", "trixie"),
}
SETTINGS = {
    "root": Setting(is_root=True),
    "user": Setting(is_root=False),
    "user-yama": Setting(is_root=False, yama=1),
    "user-paranoid": Setting(is_root=False, paranoid=3),
    "user-paranoid-yama": Setting(is_root=False, paranoid=3, yama=1),
}
WORKLOADS = {
    "c": Workload("/split"),
    "c-attached": Workload("/split", is_attached=True),
    "musl": Workload("/split-musl"),
    "java": Workload(f"{JAVA} Split"),
    "java-attached": Workload(f"{JAVA} Split", is_attached=True),
    "java-orphan": Workload(f"sh -c '({JAVA} Split &) | cat'"),
}
# The unwinders depend on the processor and on no setting. QEMU interrupts only between blocks of code, so `Bias`, whose
# cost lies inside one, cannot be scored.
FURTHER_WORKLOADS = {
    **{name.lower(): Workload(f"{JAVA} {name}") for name in ["Stubs", "Churn", "ShortThreads", "Idle"]},
    "deep": Workload(f"{JAVA} Deep 1000"),
    "interpreted": Workload(f"{JAVA} -Xint Split"),
    "waits": Workload(f"{JAVA} Waits", flags="-e wall"),
    "python": Workload("python /shapes.py split 5"),
    "go": Workload("/go"),
}


def build_programs(processor: Processor, folder: Path, needs_go: bool) -> Path:
    folder.mkdir()
    shutil.copy(ASCRIBE if processor == X86 else ARM_ASCRIBE, folder / "ascribe")
    shutil.copy(TRUTH / "shapes.py", folder)
    sources = [
        TRUTH / f"{name}.java" for name in ["Truth", "Split", "Stubs", "Churn", "ShortThreads", "Idle", "Deep", "Waits"]
    ]
    run([jdk_tool(17, "javac"), "-d", folder / "classes", *sources])
    split: Words = [processor.compiler, "-O2", "-pthread", TRUTH / "split.c", "-o"]
    if processor == X86:
        run([*split, folder / "split"])
        run([*split, folder / "split-musl", "-specs", TOOLS / "musl/specs", "-Wl,-dynamic-linker,/ld-musl-x86_64.so.1"])
        shutil.copy(TOOLS / "musl/lib/ld-musl-x86_64.so.1", folder)
    else:
        run([*split, folder / "split", "-mbranch-protection=standard"])
    if processor == ARM and needs_go:
        go = ["env", "GOARCH=arm64", "CGO_ENABLED=1", f"CC={processor.compiler}", "go", "build", "-buildvcs=false"]
        run(["env", "-C", TRUTH / "go", *go, "-o", folder / "go"])
    return folder


def attempt(guest: Guest, user: str, rights: str, workload: Workload, scratch: Path) -> tuple[str, list[str]]:
    """The scores if they are good enough, or else what is wrong; and what ascribe has complained of."""
    record = f"{user} {rights} /ascribe record -q -i 3ms {workload.flags} -o /tmp/profile"
    guest.run("rm -rf /tmp/profile /tmp/said /tmp/hsperfdata*")
    if workload.is_attached:
        guest.run(f"{user} {workload.command} >/tmp/said 2>&1 & true")
        guest.run("until grep -qs '^work' /proc/$!/task/*/comm; do kill -0 $! || break; sleep 0.1; done")
        status, errors = guest.run(f"{record} -p $!")
        guest.run("wait")
    else:
        status, errors = guest.run(f"{record} -- {workload.command} >/tmp/said")
    if status != 0:
        return "refused", [errors]
    profile, said, stacks = Path(tempfile.mkdtemp(dir=scratch)) / "profile", scratch / "said", scratch / "stacks"
    guest.fetch("/tmp/profile", profile)
    said.write_text(output := guest.run("cat /tmp/said")[1])
    if any(line.split()[0] not in ["root", "total", "truth", "never"] for line in output.splitlines()):
        return f"FAILED: the program said {output!r}", []
    stacks.write_text(run([ASCRIBE, "export", profile, "--format", "collapsed", "--by", "thread,code"]))
    complete, error = map(float, re.findall(r"[\d.]+", run([sys.executable, TRUTH / "score.py", said, stacks]))[:2])
    warnings = [it["message"] for it in report(profile)["diagnostics"] if it["severity"] == "warning"]
    scores = f"{complete:.1f} / {error:.1f}"
    return scores if complete >= LEAST_COMPLETE and error <= LARGEST_ERROR else f"FAILED: {scores}", warnings


def cell(guest: Guest, setting: Setting, workload: Workload, scratch: Path) -> str:
    user = "" if setting.is_root else "/usr/bin/setpriv --reuid 1000 --regid 1000 --clear-groups"
    result, complaints = attempt(guest, user, "", workload, scratch)
    capabilities = list(dict.fromkeys(re.findall(r"CAP_(\w+)", " ".join(complaints))))
    if not result[0].isdigit() and capabilities and user:
        granted = ",".join(f"+{name.lower()}" for name in capabilities)
        result, complaints = attempt(guest, user, f"--inh-caps {granted} --ambient-caps {granted}", workload, scratch)
        result += f" with {' and '.join(capabilities)}"
    return result if result[0].isdigit() else f"{result} {complaints}"


def rows(name: str, settings: list[str], workloads: dict[str, Workload], scratch: Path) -> Iterator[list[str]]:
    machine = MACHINES[name]
    processor, programs = machine.processor, scratch / machine.processor.name
    if not programs.exists():
        build_programs(processor, programs, "go" in workloads)
    files = pack([system(machine.system_suite, processor), programs], scratch / "files.cpio")
    image = kernel(machine.kernel_suite, processor, machine.flavour)
    with closing(Guest(processor, image, files, machine.cpus)) as guest:
        guest.run(f"export SECONDS_TO_RUN={machine.java_seconds}")
        for label in settings:
            setting = SETTINGS[label]
            guest.run(
                f"sysctl -w kernel.perf_event_paranoid={setting.paranoid} kernel.yama.ptrace_scope={setting.yama}"
            )
            is_built = [
                not it.command.startswith("/") or (programs / it.command[1:]).exists() for it in workloads.values()
            ]
            pairs = zip(workloads.values(), is_built, strict=True)
            yield [name, label, *(cell(guest, setting, it, scratch) if can_run else "" for it, can_run in pairs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machines", nargs="+", choices=MACHINES, default=list(MACHINES))
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS | FURTHER_WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--download", action="store_true", help="only fetch the kernels and the systems")
    options = parser.parse_args()
    if options.download:
        for machine in (MACHINES[name] for name in options.machines):
            kernel(machine.kernel_suite, machine.processor, machine.flavour)
            system(machine.system_suite, machine.processor)
        return
    workloads = {name: (WORKLOADS | FURTHER_WORKLOADS)[name] for name in options.workloads}
    print("A cell has the share of whole stacks in percent, and the largest error in points.")
    print_heading("Machine", "Setting", *workloads)
    has_failed = False
    with tempfile.TemporaryDirectory() as directory:
        for name in options.machines:
            for row in rows(name, options.settings, workloads, Path(directory)):
                print_row(row)
                has_failed |= any(text and not text[0].isdigit() for text in row[2:])
    raise SystemExit(has_failed)


if __name__ == "__main__":
    main()
