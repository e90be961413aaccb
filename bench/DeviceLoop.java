import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Times loops of OpenCL commands in three modes that take turns within one process: past the loader and so past any
 * profiler, through the loader, and past it with a wait and a reading after each kernel, as TornadoVM's profiler does.
 *
 * <p>DeviceLoop BLOCKS MILLISECONDS prints, for each loop, the time of a round and the quartiles of both slowdowns.
 */
public final class DeviceLoop {
    private static final String SOURCE = """
            kernel void spin(global uint *data, global const uint *steps) {
                uint x = data[0];
                for (uint step = 0; step < steps[0]; step++) x = (x ^ (x >> 7)) * 2654435761u + step;
                data[0] = x;
            }""";
    /** Positions in a driver's dispatch table. */
    private static final Map<String, Integer> ENTRIES = Map.ofEntries(
            Map.entry("clGetDeviceIDs", 2), Map.entry("clCreateContext", 4), Map.entry("clCreateCommandQueue", 9),
            Map.entry("clCreateBuffer", 14), Map.entry("clCreateProgramWithSource", 26), Map.entry("clBuildProgram", 30),
            Map.entry("clCreateKernel", 34), Map.entry("clSetKernelArg", 38), Map.entry("clReleaseEvent", 44),
            Map.entry("clGetEventProfilingInfo", 45), Map.entry("clFinish", 47), Map.entry("clEnqueueReadBuffer", 48),
            Map.entry("clEnqueueWriteBuffer", 49), Map.entry("clEnqueueNDRangeKernel", 59));
    private static final long PROFILING = 2;
    private static final long START_TIME = 0x1282;
    private static final long END_TIME = 0x1283;
    /** As many as lie under a launch of TornadoVM. */
    private static final int FRAMES = 30;
    private static final int COPY_BYTES = 16 << 10;

    private final OpenCl cl;
    private final boolean waits;
    private final long kernel;
    private final long data;
    private final long steps;
    private final MemorySegment host = Arena.global().allocate(COPY_BYTES);
    private final MemorySegment event = Arena.global().allocate(JAVA_LONG, 2);
    private final MemorySegment readTime;
    private final MemorySegment release;

    private int state = 1;

    /** The host works for `hostSteps` before each command. */
    private record Loop(String name, boolean isLong, int launches, int copies, long hostSteps) {}

    private DeviceLoop(SymbolLookup functions, boolean waits) {
        this.waits = waits;
        cl = new OpenCl(functions, waits ? PROFILING : 0);
        kernel = cl.kernel(cl.build(SOURCE), "spin");
        data = cl.buffer(COPY_BYTES);
        steps = cl.buffer(COPY_BYTES);
        cl.setBuffers(kernel, data, steps);
        readTime = cl.function("clGetEventProfilingInfo");
        release = cl.function("clReleaseEvent");
    }

    private static long word(long address) {
        return MemorySegment.ofAddress(address).reinterpret(Long.BYTES).get(JAVA_LONG, 0);
    }

    private static Optional<MemorySegment> ofDriver(String name) {
        return Optional.of(MemorySegment.ofAddress(word(word(OpenCl.platform()) + (long) Long.BYTES * ENTRIES.get(name))));
    }

    private void setSteps(long count) {
        host.set(JAVA_LONG, 0, count);
        cl.upload(steps, host);
        cl.finish();
    }

    /** Returns the kernel's time, if it waits. */
    private long launch() {
        if (!waits) {
            cl.launch(kernel, 1);
            return 0;
        }
        cl.launch(kernel, 1, event);
        cl.finish();
        long handle = event.get(JAVA_LONG, 0);
        OpenCl.call(readTime, handle, START_TIME, Long.BYTES, event.address());
        OpenCl.call(readTime, handle, END_TIME, Long.BYTES, event.address() + Long.BYTES);
        OpenCl.call(release, handle);
        return event.getAtIndex(JAVA_LONG, 1) - event.get(JAVA_LONG, 0);
    }

    /** What the kernel does, on the host. */
    private void work(long count) {
        for (int step = 0; step < count; step++) {
            state = (state ^ (state >>> 7)) * -1640531535 + step;
        }
    }

    private void round(Loop loop) {
        for (int copy = 1; copy < loop.copies; copy++) {
            work(loop.hostSteps);
            cl.upload(data, host);
        }
        for (int launch = 0; launch < loop.launches; launch++) {
            work(loop.hostSteps);
            launch();
        }
        if (loop.copies > 0) {
            cl.download(data, host);
        } else {
            cl.finish();
        }
    }

    /** Nanoseconds for a round. */
    private double time(Loop loop, long nanoseconds, int frames) {
        if (frames > 0) {
            return time(loop, nanoseconds, frames - 1);
        }
        long start = System.nanoTime();
        for (int rounds = 1; ; rounds++) {
            round(loop);
            long elapsed = System.nanoTime() - start;
            if (elapsed >= nanoseconds) {
                return (double) elapsed / rounds;
            }
        }
    }

    private long stepsForHundredMicroseconds() {
        setSteps(1_000_000);
        long shortest = Long.MAX_VALUE;
        for (int attempt = 0; attempt < 20; attempt++) {
            shortest = Math.min(shortest, launch());
        }
        return 1_000_000L * 100_000 / shortest;
    }

    private static String quartiles(double[] values) {
        Arrays.sort(values);
        return values[values.length / 4] + "\t" + values[values.length / 2] + "\t" + values[values.length * 3 / 4];
    }

    public static void main(String[] arguments) {
        int blocks = Integer.parseInt(arguments[0]);
        long nanoseconds = Long.parseLong(arguments[1]) * 1_000_000;
        DeviceLoop[] modes = {
            new DeviceLoop(DeviceLoop::ofDriver, false), new DeviceLoop(OpenCl.LOADER, false), new DeviceLoop(DeviceLoop::ofDriver, true)
        };
        long steps = modes[2].stepsForHundredMicroseconds();
        for (Loop loop : List.of(
                new Loop("100 kernels of 100 us, then a wait", true, 100, 0, 0),
                new Loop("1 kernel of 100 us, then a wait", true, 1, 0, 0),
                new Loop("4 tiny kernels, 8 copies of 16 KiB, and 220 us of host work", false, 4, 8, steps / 5),
                new Loop("The same without the work", false, 4, 8, 0),
                new Loop("100 tiny kernels, then a wait", false, 100, 0, 0),
                new Loop("1 tiny kernel, then a wait", false, 1, 0, 0))) {
            for (DeviceLoop mode : modes) {
                mode.setSteps(loop.isLong ? steps : 1);
                mode.time(loop, 300_000_000, FRAMES);
            }
            double[][] results = new double[3][blocks];
            for (int block = 0; block < blocks; block++) {
                double[] times = new double[3];
                for (int turn = 0; turn < 3; turn++) {
                    // Each mode follows each of the others equally often.
                    int mode = (block / 2 + (block % 2 == 0 ? turn : 3 - turn)) % 3;
                    times[mode] = modes[mode].time(loop, nanoseconds, FRAMES);
                }
                results[0][block] = times[0];
                results[1][block] = times[1] / times[0];
                results[2][block] = times[2] / times[0];
            }
            System.out.println(String.join("\t", loop.name, quartiles(results[0]), quartiles(results[1]), quartiles(results[2])));
        }
    }
}
