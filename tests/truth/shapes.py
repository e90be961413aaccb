"""Python programs that measure their own profile, for score.py: shapes.py CASE [SECONDS]. It runs on 3.9 and later."""

import asyncio
import ctypes
import os
import random
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any

Parts = dict[str, Callable[[], object]]

DATA = bytes(range(256)) * 500
LIBC = ctypes.CDLL(None)
M_TRIM_THRESHOLD = -1
ORDER = random.Random(1)
spent: dict[str, float] = {}
accounting = threading.Lock()


def spin(steps: int) -> int:
    x = 1
    for i in range(steps):
        x = (x * 31 + i) & 0xFFFFFF
    return x


def heavy() -> None:
    spin(30000)


class Cart:
    def total(self) -> None:
        spin(10000)


def compress() -> None:
    zlib.compress(DATA, 6)


def tick(x: int) -> int:
    return x + 1


def tock(x: int) -> int:
    return x - 1


def ticking() -> None:
    for i in range(10000):
        tick(i)


def tocking() -> None:
    # Called from C, so that each call enters the interpreter's loop anew.
    sum(map(tock, range(20000)))


def descend(depth: int, part: Callable[[], object]) -> None:
    if depth:
        descend(depth - 1, part)
    else:
        part()


def rows() -> Iterator[int]:
    for _ in range(1000):
        yield spin(10)


def drain() -> None:
    sum(rows())


async def serve() -> None:
    for _ in range(5):
        spin(1000)
        await asyncio.sleep(0)


async def serve_all() -> None:
    await asyncio.gather(serve(), serve(), serve())


def loop() -> None:
    asyncio.run(serve_all())


def compare(one: Any, other: Any) -> int:
    spin(5)
    return int(one[0] - other[0])


COMPARE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_int), ctypes.POINTER(ctypes.c_int))(compare)


def sort() -> None:
    numbers = (ctypes.c_int * 200)(*(i * 7919 % 200 for i in range(200)))
    LIBC.qsort(numbers, len(numbers), ctypes.sizeof(ctypes.c_int), COMPARE)


def generated(name: str) -> Callable[[], object]:
    """Its code is freed after each call, and the next takes its place in memory."""

    def run() -> None:
        namespace: dict[str, Any] = {"__name__": "shapes"}
        exec(f"def {name}():\n for i in range(60000): i * i", namespace)
        namespace.pop(name)()

    return run


def first() -> None:
    generated("one")()


def second() -> None:
    generated("two")()
    generated("two")()


def time_spent() -> float:
    with accounting:
        return sum(spent.values())


def measure(name: str, part: Callable[[], object]) -> None:
    start = time.thread_time()
    part()
    with accounting:
        spent[name] = spent.get(name, 0) + time.thread_time() - start


def work(parts: Parts, seconds: float) -> None:
    """Runs each part once, and then more until the process has spent `seconds` more of CPU time in them."""
    end = time_spent() + seconds
    for name, part in parts.items():
        measure(name, part)
    # In a fixed order, a round as long as the sampling period would have all its samples fall on one spot.
    while time_spent() < end:
        measure(*ORDER.choice(list(parts.items())))


def name_and_work(parts: Parts, seconds: float, depth: int) -> None:
    LIBC.prctl(15, b"work")  # PR_SET_NAME
    descend(depth, lambda: work(parts, seconds))


def in_threads(count: int, parts: Parts, seconds: float, depth: int = 0) -> None:
    threads = [threading.Thread(target=name_and_work, args=(parts, seconds, depth), name="work") for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_child(parts: Parts) -> None:
    reading, writing = os.pipe()
    if os.fork() == 0:
        spent.clear()
        name_and_work(parts, 0.05, 0)
        os.write(writing, " ".join(str(spent[name]) for name in parts).encode())
        os._exit(0)
    os.wait()
    for name, seconds in zip(parts, os.read(reading, 1000).split()):  # noqa: B905
        spent[name] = spent.get(name, 0) + float(seconds)
    os.close(reading)
    os.close(writing)


def main(case: str, seconds: float) -> None:
    # Else each call of zlib faults its memory in again, and an ordinary user sees no callers for that time.
    LIBC.mallopt(M_TRIM_THRESHOLD, 1 << 30)
    # Older code does not know its class.
    total = "shapes.Cart.total" if sys.version_info >= (3, 11) else "shapes.total"  # noqa: UP036
    plain: Parts = {"shapes.heavy": heavy, total: Cart().total, "shapes.compress": compress}
    cases: dict[str, Parts] = {
        "short": {"shapes.ticking": ticking, "shapes.tocking": tocking},
        "generators": {"shapes.drain": drain, "shapes.loop": loop, "shapes.heavy": heavy},
        "callbacks": {"shapes.sort": sort, "shapes.heavy": heavy},
        "churn": {"shapes.first": first, "shapes.second": second},
    }
    if case == "deep":
        sys.setrecursionlimit(2000)
        in_threads(1, plain, seconds, depth=900)
    elif case == "threads":
        in_threads(4, plain, seconds)
    elif case == "brief":
        while time_spent() < seconds:
            in_threads(1, plain, 0)
    elif case == "forks":
        while time_spent() < seconds:
            in_child(plain)
    else:
        in_threads(1, cases.get(case, plain), seconds)

    print("root shapes.name_and_work")
    print("total", int(time_spent() * 1e9))
    never = ["compress spin", "ticking tock", "tocking tick", "heavy rows", "heavy compare", "first two", "second one"]
    for pair in [*never, "drain serve", "loop rows"]:
        print("never", *(f"shapes.{name}" for name in pair.split()))
    print("never shapes.heavy deflate")
    print("never shapes.work _PyEval_EvalFrameDefault")
    for name, part in spent.items():
        print("truth", name, part / time_spent())


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]) if len(sys.argv) > 2 else 2)
