"""What Python programs do, a case at a time: job.py CASE."""

import multiprocessing
import os
import signal
import sys
import threading
import time


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(i * i for i in range(1000))


def lines():
    for _ in range(20):
        spin(0.01)  # a quarter
        spin(0.03)  # three quarters


def nap():
    time.sleep(1)


def contend():
    named = {"first of the two workers": lambda: spin(0.6), "second": lambda: spin(0.6), "sleeper": nap}
    threads = [threading.Thread(target=target, name=name) for name, target in named.items()]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def child():
    spin(0.4)


def children():
    for method in ("fork", "spawn", "forkserver"):
        process = multiprocessing.get_context(method).Process(target=child)
        process.start()
        process.join()


def make_table():
    import numpy as np

    table = np.arange(1 << 24)
    return table


def arrays():
    import numpy as np

    table = make_table()
    places = np.random.default_rng(1).integers(0, len(table), 1 << 18)
    for _ in range(200):
        table.take(places)


def serve():
    threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()
    print("ready", flush=True)
    while True:
        lines()


def signals():
    """Prints what a program can see of its signals, while it is sampled."""
    print([signal.getsignal(number) for number in (signal.SIGURG, signal.SIGPROF)])
    received = []
    signal.signal(signal.SIGURG, lambda number, _: received.append(number))
    spin(0.3)
    os.kill(os.getpid(), signal.SIGURG)
    spin(0.3)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    spin(0.05)
    print(received, signal.sigpending(), signal.sigtimedwait(signal.valid_signals(), 0))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
