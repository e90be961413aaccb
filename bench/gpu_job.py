"""A PyTorch job for a CUDA GPU: gpu_job.py JOB [TRACE]. With TRACE, PyTorch's profiler records all of it there."""

import sys
import time
from collections.abc import Callable

import torch  # type: ignore[import-not-found,unused-ignore]

# The optimizer and the profiler would each import it at first use, which takes seconds.
import torch._dynamo  # type: ignore[import-not-found,unused-ignore]


def train() -> None:
    """A transformer's training steps, with an upload and a download in each."""
    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4, enable_nested_tensor=False).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(16, 512, 1024)
    for _ in range(30):
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(batch.cuda()).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()


def convolve() -> None:
    """cuDNN's kernels, with pinned uploads on a second stream."""
    model = torch.nn.Sequential(*(torch.nn.Conv2d(64, 64, 3, padding=1) for _ in range(8))).cuda()
    images, uploads = torch.randn(32, 64, 112, 112).pin_memory(), torch.cuda.Stream()
    with torch.no_grad():
        for _ in range(50):
            with torch.cuda.stream(uploads):
                on_device = images.cuda(non_blocking=True)
            torch.cuda.current_stream().wait_stream(uploads)
            model(on_device).mean().item()


def replay() -> None:
    """A CUDA graph, whose kernels all belong to one launch."""
    matrix, graph = torch.randn(2048, 2048, device="cuda"), torch.cuda.CUDAGraph()
    (matrix @ matrix).sum().item()
    with torch.cuda.graph(graph):
        result = (matrix @ matrix).relu() @ matrix
    for _ in range(500):
        graph.replay()
    result.cpu()


def launch() -> None:
    """Kernels so small that the host is the limit."""
    vector = torch.zeros(1 << 20, device="cuda")
    for _ in range(100_000):
        vector.add_(1)
    vector.cpu()


JOBS: dict[str, Callable[[], None]] = {job.__name__: job for job in (train, convolve, replay, launch)}


def run(job: str) -> None:
    torch.manual_seed(0)
    start = time.perf_counter()
    JOBS[job]()
    torch.cuda.synchronize()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    torch.cuda.init()
    if len(sys.argv) > 2:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
            run(sys.argv[1])
        profiler.export_chrome_trace(sys.argv[2])
    else:
        run(sys.argv[1])
