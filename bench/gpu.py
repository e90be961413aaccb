"""Holds `-e accel` to PyTorch's profiler, to known answers and to NVML, on a machine with a CUDA GPU.

Run it with the Python that has PyTorch and nvidia-ml-py, and with nvcc on PATH: python3 bench/gpu.py
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pynvml  # type: ignore[import-not-found,unused-ignore]
from common import ASCRIBE, REPOSITORY, Words, print_heading, print_row, report, run

JOBS = ["train", "convolve", "replay", "launch"]
# As in gpu_cases.cu.
LAUNCHES = 100
KERNEL_NANOSECONDS = 1_000_000

failures: list[str] = []


def expect(is_right: bool, what: str) -> None:
    if not is_right:
        failures.append(what)


def totals(summary: dict[str, Any]) -> dict[str, int]:
    return {metric["name"]: metric["total"] for metric in summary["metrics"]}


def recording(profile: Path, command: Words) -> Words:
    return [ASCRIBE, "record", "-q", "-e", "accel", "-o", profile, "--", *command]


def trace_totals(trace: Path) -> tuple[int, int, float]:
    """Launches, bytes and nanoseconds of kernels, read without ascribe."""
    events = json.loads(trace.read_text())["traceEvents"]
    kernels = [event["dur"] * 1000 for event in events if event.get("cat") == "kernel"]
    copies = [event["args"]["bytes"] for event in events if event.get("cat") in ("gpu_memcpy", "gpu_memset")]
    return len(kernels), sum(copies), sum(kernels)


def share_of_launches(profile: Path, function: str) -> float:
    words: Words = [ASCRIBE, "export", profile, "--format", "collapsed", "--metric", "launches"]
    stacks = [line.rsplit(" ", 1) for line in run(words).splitlines()]
    return sum(int(n) for stack, n in stacks if function in stack.split(";")) / sum(int(n) for _, n in stacks)


def compare_with_pytorch(scratch: Path, rounds: int) -> None:
    device = pynvml.nvmlDeviceGetHandleByIndex(0)
    limit = pynvml.nvmlDeviceGetPowerManagementLimit(device) / 1000
    print_heading("Job", "Launches", "Bytes", "Kernel time", "Energy", "Highest power", "Plain", "PyTorch's", "ascribe")
    for job in JOBS:
        command: Words = [sys.executable, REPOSITORY / "bench/gpu_job.py", job]
        seconds: list[tuple[float, float, float]] = []
        time_ratios, energy_ratios, watts = [], [], []
        for number in range(rounds):
            trace, profile = scratch / "trace.json", scratch / f"{job}-{number}"
            plain, traced = float(run(command)), float(run([*command, trace]))
            before = pynvml.nvmlDeviceGetTotalEnergyConsumption(device)
            seconds.append((plain, traced, float(run(recording(profile, command)))))
            microjoules = 1000 * (pynvml.nvmlDeviceGetTotalEnergyConsumption(device) - before)
            summary, (launches, copied, nanoseconds) = report(profile), trace_totals(trace)
            ours = totals(summary)
            expect((ours["launches"], ours["transfer-bytes"]) == (launches, copied), f"{job}: {ours}")
            expect(summary["quality"]["lost"] == 0, f"{job}: records were lost")
            # Training's backward pass runs on a thread of PyTorch's own, which has no Python frames.
            share = share_of_launches(profile, f"gpu_job.{job}")
            expect(share >= (0.3 if job == "train" else 1), f"{job}: {share:.1%} of launches are under its function")
            time_ratios.append(ours["kernel-time"] / nanoseconds)
            energy_ratios.append(ours["energy"] / microjoules)
            watts.append(summary["device"]["power"][0]["max"])
        expect(abs(statistics.median(time_ratios) - 1) <= 0.02, f"{job}: kernel time {time_ratios}")
        expect(max(watts) <= 1.1 * limit, f"{job}: {max(watts)} W is over the GPU's limit")
        ratios = [f"{statistics.median(it):.3f}" for it in (time_ratios, energy_ratios)]
        times = [f"{statistics.median(it):.2f} s" for it in zip(*seconds, strict=True)]
        print_row([job, f"{launches:,}", f"{copied:,}", *ratios, f"{max(watts):.0f} W", *times])


def check_known_answers(scratch: Path) -> None:
    program = scratch / "cases"
    run(["nvcc", "-arch=native", "-g", "-o", program, REPOSITORY / "bench/gpu_cases.cu"])
    by_uuid = f"CUDA_VISIBLE_DEVICES={pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetHandleByIndex(0))}"
    print_heading("Case", "Launches", "Counted as lost", "Mean kernel", "Waited")
    for case in ["exit", "by-uuid", "poll", "early-range", "upload", "_exit", "abort", "kill", "kill-while-busy"]:
        command: Words = ["env", *([by_uuid] if case == "by-uuid" else []), program, case]
        subprocess.run(recording(scratch / case, command), check=False, timeout=60)
        summary = report(scratch / case)
        ours, lost = totals(summary), summary["quality"]["lost"]
        launches = ours.get("launches", 0)
        mean = ours.get("kernel-time", 0) / max(launches, 1)
        expect(launches + lost == (2 * LAUNCHES + 1 if case == "kill-while-busy" else LAUNCHES), f"{case}: launches")
        expect(lost == 0 or case in ("abort", "kill", "kill-while-busy"), f"{case}: records were lost")
        expect(launches == 0 or abs(mean / KERNEL_NANOSECONDS - 1) < 0.01, f"{case}: kernel time")
        expect(("device-wait" in ours) == (case != "poll"), f"{case}: waits")
        expect(("span" in ours) == (case == "early-range"), f"{case}: NVTX ranges")
        expect(case != "by-uuid" or summary["device"]["kernels"][0]["energy"] > 0, f"{case}: the GPU's meter")
        if case == "upload":
            buffers = [(it["name"], it["bytes_in"], it["unchanged"]) for it in summary["device"]["buffers"]]
            is_named = len(buffers) == 1 and "weights" in buffers[0][0]
            expect(is_named and buffers[0][1:] == (10 << 20, 9 << 20), f"{case}: buffers {buffers}")
        waited = f"{ours.get('device-wait', 0) / 1e6:.0f} ms"
        print_row([case, str(launches), str(lost), f"{mean / 1e6:.3f} ms", waited])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of each PyTorch job under each tool")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the profiles")
    arguments = parser.parse_args()
    pynvml.nvmlInit()
    print(pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(0)), pynvml.nvmlSystemGetDriverVersion())
    with tempfile.TemporaryDirectory() as directory:
        scratch = arguments.keep or Path(directory)
        scratch.mkdir(exist_ok=True)
        check_known_answers(scratch)
        compare_with_pytorch(scratch, arguments.rounds)
    if failures:
        raise SystemExit("\n".join(f"FAILED {failure}" for failure in failures))


if __name__ == "__main__":
    main()
