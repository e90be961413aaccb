import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Method;
import java.util.concurrent.ThreadFactory;

/** What the test programs share. */
final class Commands {
    interface Task {
        void run() throws Exception;
    }

    /** For each line of standard input, calls the static method of that name and prints its result. */
    static void serve(Class<?> program) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            System.out.println(program.getDeclaredMethod(line).invoke(null));
        }
    }

    static Thread start(ThreadFactory factory, Task task) {
        Thread thread = factory.newThread(() -> {
            try {
                task.run();
            } catch (Exception failure) {
                throw new IllegalStateException(failure);
            }
        });
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    /** By reflection, so that JDK 8 compiles it. */
    static ThreadFactory virtualThreads() throws Exception {
        Method factory = Class.forName("java.lang.Thread$Builder").getMethod("factory");
        return (ThreadFactory) factory.invoke(Thread.class.getMethod("ofVirtual").invoke(null));
    }

    static long spin(int rounds) {
        long state = rounds;
        for (int i = 0; i < rounds; i++) {
            state ^= state * 31 + (state >>> 7) + i;
        }
        return state;
    }
}
