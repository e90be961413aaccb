import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.function.BiFunction;
import tornado.OCLCodeCache;

/** Uses OpenCL as TornadoVM does: each task has a program of its own, and two may run the same method. */
public final class Tasks {
    private static final String SOURCE = "kernel void scale(global float *values) { values[get_global_id(0)] *= 2; }";
    private static final int ROUNDS = 3000;

    private static final OpenCl CL = new OpenCl();

    private Tasks() {}

    private static void first(long kernel) {
        CL.launch(kernel, 1);
    }

    private static void second(long kernel) {
        CL.launch(kernel, 1);
    }

    private static void afterSleep(long kernel) {
        try {
            Thread.sleep(1);
        } catch (InterruptedException unexpected) {
            throw new IllegalStateException(unexpected);
        }
        CL.launch(kernel, 1);
    }

    private static void onVirtualThread(long kernel) {
        for (int round = 0; round < 20; round++) {
            afterSleep(kernel);
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        BiFunction<String, String, Long> compiler = (source, name) -> CL.kernel(CL.build(source), name);
        OCLCodeCache cache = new OCLCodeCache(compiler);
        MemorySegment host = Arena.global().allocate(64);
        long input = CL.buffer(64);
        long output = CL.buffer(64);
        CL.upload(input, host);
        long in = cache.installSource(null, "layer.in", "scale", SOURCE);
        long out = cache.installSource(null, "logits.out", "scale", SOURCE);
        CL.setBuffers(in, input);
        CL.setBuffers(out, output);
        // Long enough for the loop to be interpreted first and compiled later.
        for (int round = 0; round < ROUNDS; round++) {
            first(in);
            second(out);
            second(out);
            if (round % 50 == 0) {
                CL.finish();
            }
        }
        Thread.ofVirtual().start(() -> onVirtualThread(in)).join();
        CL.download(output, host);
    }
}
