package tornado;

import java.util.HashMap;
import java.util.Map;
import java.util.function.BiFunction;

/** Has the frame in which TornadoVM builds a task's kernel, with the task's name in the same place. */
public final class OCLCodeCache {
    private final BiFunction<String, String, Long> compiler;
    private final Map<String, Long> kernels = new HashMap<>();

    public OCLCodeCache(BiFunction<String, String, Long> compiler) {
        this.compiler = compiler;
    }

    public long installSource(Object context, String id, String entryPoint, String source) {
        long kernel = compiler.apply(source, entryPoint);
        kernels.put(id, kernel);
        return kernel;
    }
}
