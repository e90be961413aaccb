import static java.lang.foreign.ValueLayout.JAVA_FLOAT;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/**
 * Generates tokens with a tiny transformer on OpenCL, as one might first write it, or as ascribe's findings suggest.
 *
 * <p>java --enable-native-access=ALL-UNNAMED examples/Transformer.java examples/transformer.cl plain|tuned [TOKENS]
 */
public final class Transformer {
    private static final int WIDTH = 32;
    private static final int WINDOW = 8;
    private static final int LAYERS = 4;
    private static final int MATRICES = 7;
    private static final long VECTOR_BYTES = WIDTH * Float.BYTES;
    private static final int WARM_UP_TOKENS = 20;

    private final OpenCl cl = new OpenCl();
    private final Arena arena = Arena.ofAuto();
    private final Random random = new Random(1);
    private final long program;
    private final long state = cl.buffer(VECTOR_BYTES);
    private final MemorySegment hostState = arena.allocate(VECTOR_BYTES);
    private final List<Layer> layers = new ArrayList<>();
    private final boolean isTuned;

    private record Step(long kernel, int items) {}

    private final class Layer {
        private final MemorySegment[] hostWeights = new MemorySegment[MATRICES];
        private final long[] weights = new long[MATRICES];
        private final List<Step> steps = new ArrayList<>();

        Layer() {
            for (int matrix = 0; matrix < MATRICES; matrix++) {
                hostWeights[matrix] = randomFloats(WIDTH * WIDTH, 1 / Math.sqrt(WIDTH));
                weights[matrix] = cl.buffer(WIDTH * VECTOR_BYTES);
            }
            long history = cl.buffer(2 * WINDOW * VECTOR_BYTES);
            cl.upload(history, randomFloats(2 * WINDOW * WIDTH, 1));
            if (isTuned) {
                planFused(history);
                uploadWeights();
            } else {
                planPlain(history);
            }
        }

        /** Returns the kernel's first argument, a new vector unless it is given. */
        private long step(String name, int items, long output, long... inputs) {
            long[] buffers = new long[inputs.length + 1];
            buffers[0] = output != 0 ? output : cl.buffer(3 * VECTOR_BYTES);
            System.arraycopy(inputs, 0, buffers, 1, inputs.length);
            steps.add(new Step(cl.kernel(program, name), items));
            cl.setBuffers(steps.getLast().kernel, buffers);
            return buffers[0];
        }

        private long vector(String name, long... inputs) {
            return step(name, WIDTH, 0, inputs);
        }

        private long normalised() {
            return vector("scale", state, step("norm", 1, 0, state));
        }

        private void planPlain(long history) {
            long input = normalised();
            long query = vector("matmul", weights[0], input);
            step("remember", WIDTH, history, vector("matmul", weights[1], input), vector("matmul", weights[2], input));
            step("add", WIDTH, state, vector("matmul", weights[3], vector("attend", query, history)));
            input = normalised();
            long gate = vector("silu", vector("matmul", weights[4], input));
            long hidden = vector("multiply", gate, vector("matmul", weights[5], input));
            step("add", WIDTH, state, vector("matmul", weights[6], hidden));
        }

        private void planFused(long history) {
            long query = vector("norm_qkv", history, state, weights[0], weights[1], weights[2]);
            step("matmul_add", WIDTH, state, weights[3], vector("attend", query, history));
            step("matmul_add", WIDTH, state, weights[6], vector("norm_gate", state, weights[4], weights[5]));
        }

        void uploadWeights() {
            for (int matrix = 0; matrix < MATRICES; matrix++) {
                cl.upload(weights[matrix], hostWeights[matrix]);
            }
        }

        void runPlain() {
            cl.upload(state, hostState);
            uploadWeights();
            for (Step step : steps) {
                cl.launch(step.kernel, step.items);
                cl.finish();
            }
            cl.download(state, hostState);
        }

        void runTuned() {
            for (Step step : steps) {
                cl.launch(step.kernel, step.items);
            }
        }
    }

    private Transformer(String source, boolean isTuned) {
        this.isTuned = isTuned;
        program = cl.build("#define WIDTH " + WIDTH + "\n#define WINDOW " + WINDOW + "\n" + source);
        for (int layer = 0; layer < LAYERS; layer++) {
            layers.add(new Layer());
        }
    }

    private MemorySegment randomFloats(int count, double scale) {
        MemorySegment floats = arena.allocate(JAVA_FLOAT, count);
        for (int index = 0; index < count; index++) {
            floats.setAtIndex(JAVA_FLOAT, index, (float) (random.nextGaussian() * scale));
        }
        return floats;
    }

    /** Returns the first element of the last layer's output. */
    private float forward(int token) {
        for (int index = 0; index < WIDTH; index++) {
            hostState.setAtIndex(JAVA_FLOAT, index, (float) Math.sin(token + index));
        }
        if (isTuned) {
            cl.upload(state, hostState);
            layers.forEach(Layer::runTuned);
            cl.download(state, hostState);
        } else {
            layers.forEach(Layer::runPlain);
        }
        return hostState.get(JAVA_FLOAT, 0);
    }

    public static void main(String[] arguments) throws IOException {
        Transformer model = new Transformer(Files.readString(Path.of(arguments[0])), arguments[1].equals("tuned"));
        int tokens = arguments.length > 2 ? Integer.parseInt(arguments[2]) : 1000;
        double checksum = 0;
        long start = 0;
        for (int token = -WARM_UP_TOKENS; token < tokens; token++) {
            start = token == 0 ? System.nanoTime() : start;
            checksum += Math.abs(model.forward(token));
        }
        System.out.println("checksum " + checksum);
        System.out.println("microseconds_per_token " + (System.nanoTime() - start) / 1000 / tokens);
    }
}
