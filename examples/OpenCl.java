import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.Collections;

/** One queue on the first OpenCL device, for one thread at a time. It needs JDK 22 or later. */
public final class OpenCl {
    public static final SymbolLookup LOADER = SymbolLookup.libraryLookup("libOpenCL.so.1", Arena.global());

    /** Every function takes at most nine integers or pointers, and on x86-64 ignores those that it has no use for. */
    private static final MethodHandle CALL = Linker.nativeLinker()
            .downcallHandle(FunctionDescriptor.of(JAVA_LONG, Collections.nCopies(9, JAVA_LONG).toArray(MemoryLayout[]::new)));

    private static final long ALL_DEVICES = 0xffffffffL;
    private static final long READ_WRITE = 1;

    private final Arena arena = Arena.ofAuto();
    private final MemorySegment word = arena.allocate(JAVA_LONG);
    private final MemorySegment status = arena.allocate(JAVA_INT);
    private final SymbolLookup functions;
    private final MemorySegment enqueue;
    private final MemorySegment finish;
    private final MemorySegment read;
    private final MemorySegment write;
    private final long context;
    private final long queue;

    public OpenCl() {
        this(LOADER, 0);
    }

    public OpenCl(SymbolLookup functions, long queueProperties) {
        this.functions = functions;
        enqueue = function("clEnqueueNDRangeKernel");
        finish = function("clFinish");
        read = function("clEnqueueReadBuffer");
        write = function("clEnqueueWriteBuffer");
        check(call(function("clGetDeviceIDs"), platform(), ALL_DEVICES, 1, word.address()));
        long device = word.get(JAVA_LONG, 0);
        context = created(call(function("clCreateContext"), 0, 1, word.address(), 0, 0, status.address()));
        queue = created(call(function("clCreateCommandQueue"), context, device, queueProperties, status.address()));
    }

    public static long platform() {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment platform = arena.allocate(JAVA_LONG);
            check(call(LOADER.find("clGetPlatformIDs").orElseThrow(), 1, platform.address()));
            return platform.get(JAVA_LONG, 0);
        }
    }

    public static long call(MemorySegment function, long... all) {
        try {
            return (long) CALL.invokeExact(function, at(all, 0), at(all, 1), at(all, 2), at(all, 3), at(all, 4),
                    at(all, 5), at(all, 6), at(all, 7), at(all, 8));
        } catch (Throwable impossible) {
            throw new IllegalStateException(impossible);
        }
    }

    private static long at(long[] arguments, int index) {
        return index < arguments.length ? arguments[index] : 0;
    }

    private static void check(long status) {
        if ((int) status != 0) {
            throw new IllegalStateException("OpenCL error " + (int) status);
        }
    }

    private long created(long handle) {
        check(status.get(JAVA_INT, 0));
        return handle;
    }

    public MemorySegment function(String name) {
        return functions.find(name).orElseThrow();
    }

    private long pointerTo(long value) {
        word.set(JAVA_LONG, 0, value);
        return word.address();
    }

    public long build(String source) {
        long text = pointerTo(arena.allocateFrom(source).address());
        long program = created(call(function("clCreateProgramWithSource"), context, 1, text, 0, status.address()));
        check(call(function("clBuildProgram"), program));
        return program;
    }

    public long kernel(long program, String name) {
        return created(call(function("clCreateKernel"), program, arena.allocateFrom(name).address(), status.address()));
    }

    public long buffer(long bytes) {
        return created(call(function("clCreateBuffer"), context, READ_WRITE, bytes, 0, status.address()));
    }

    public void setBuffers(long kernel, long... buffers) {
        for (int index = 0; index < buffers.length; index++) {
            check(call(function("clSetKernelArg"), kernel, index, Long.BYTES, pointerTo(buffers[index])));
        }
    }

    public void launch(long kernel, long items) {
        launch(kernel, items, MemorySegment.NULL);
    }

    public void launch(long kernel, long items, MemorySegment event) {
        check(call(enqueue, queue, kernel, 1, 0, pointerTo(items), 0, 0, 0, event.address()));
    }

    /** It does not wait, so the bytes must stay as they are until the queue has got to them. */
    public void upload(long buffer, MemorySegment from) {
        check(call(write, queue, buffer, 0, 0, from.byteSize(), from.address()));
    }

    public void download(long buffer, MemorySegment to) {
        check(call(read, queue, buffer, 1, 0, to.byteSize(), to.address()));
    }

    public void finish() {
        check(call(finish, queue));
    }
}
