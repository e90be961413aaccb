"""Launches a kernel seven times through pyopencl, whose wheel brings a loader of its own."""

import numpy as np
import pyopencl as cl

SOURCE = "kernel void twice(global float *values) { values[get_global_id(0)] *= 2; }"

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
values = np.ones(256, dtype=np.float32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, values.nbytes)
cl.enqueue_copy(queue, buffer, values)
twice = cl.Kernel(cl.Program(context, SOURCE).build(), "twice")
for _ in range(7):
    twice(queue, values.shape, None, buffer)
cl.enqueue_copy(queue, values, buffer)
print(values[0])
