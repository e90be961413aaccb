import java.lang.ref.Reference;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.lang.reflect.InvocationTargetException;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.function.IntSupplier;

/**
 * The calls that are hard to count: {@code Corners ROUNDS [overflow|virtual|relay|deep|wait]..}. It prints lines of {@code
 * truth PATH COUNT}, in which the path is how the contexts of those calls end.
 */
public final class Corners {
    static final Map<String, Long> TRUTH = new TreeMap<>();
    static final Object LOCK = new Object();
    static long sink;
    static int dives;

    static void expect(String path, long calls) {
        TRUTH.merge(path.replace("@", "Corners"), calls, Long::sum);
    }

    static void after() {}

    static class Base {
        Base(int value) {
            if (value == 1) throw new IllegalStateException();
        }
    }

    static final class Derived extends Base {
        Derived(int value) {
            super(checked(new StringBuilder().length() + value));
            if (value == 2) throw new IllegalStateException();
        }

        static int checked(int value) {
            if (value == 0) throw new IllegalStateException();
            return value;
        }
    }

    static final class Broken {
        static final int VALUE = Derived.checked(0);
    }

    static final class Hashed {
        @Override
        public int hashCode() {
            return LOCK.hashCode();
        }

        @Override
        public boolean equals(Object other) {
            return other == this;
        }
    }

    /** Constructors throw before, in and after the call of {@code super}. */
    static void constructors(int round) {
        try {
            new Derived(round % 4);
        } catch (IllegalStateException expected) {
            sink++;
        }
        after();
    }

    static void reflected(int round) {
        if (round % 2 == 0) throw new IllegalStateException();
    }

    static void reflection(int round) throws ReflectiveOperationException {
        try {
            Corners.class.getDeclaredMethod("reflected", int.class).invoke(null, round);
            Derived.class.getDeclaredConstructor(int.class).newInstance(round % 4 == 1 ? 0 : 2);
        } catch (InvocationTargetException expected) {
            after();
        }
    }

    /** The handlers of both blocks cover themselves, and a native method leaves no exit of its own. */
    static void handlers() {
        try {
            synchronized (LOCK) {
                try {
                    System.arraycopy(LOCK, 0, LOCK, 0, 1);
                } finally {
                    after();
                }
            }
        } catch (ArrayStoreException expected) {
            after();
        }
    }

    static int intrinsics(int round, Object[] objects, Reference<?>[] references) {
        int sum = Math.max(round, 7) + Integer.bitCount(round) + (int) Math.sqrt(round) + (int) System.nanoTime();
        IntSupplier lambda = () -> objects.clone().length;
        return sum + lambda.getAsInt() + objects[round % 2].hashCode() + (references[round % 2].get() == LOCK ? 1 : 0);
    }

    static int implicit(int[] array) {
        try {
            return array[0];
        } catch (NullPointerException expected) {
            return 0;
        }
    }

    static void dive() {
        dives++;
        dive();
    }

    static void overflow() {
        try {
            dive();
        } catch (StackOverflowError expected) {
            after();
        }
    }

    static int descend(int depth) {
        return depth == 0 ? 0 : 1 + descend(depth - 1);
    }

    static Object sleeper() throws InterruptedException {
        after();
        Thread.sleep(1);
        Thread.yield();
        after();
        return null;
    }

    static void virtualThreads(int count) throws ReflectiveOperationException, InterruptedException {
        ExecutorService threads = (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        for (int i = 0; i < count; i++) threads.submit(Corners::sleeper);
        threads.shutdown();
        threads.awaitTermination(1, TimeUnit.MINUTES);
        expect("java.util.concurrent.FutureTask.run;@.sleeper;@.after", 2L * count);
    }

    static void runner() {
        after();
    }

    static void relay(int count) throws InterruptedException {
        for (int i = 0; i < count; i++) {
            Thread thread = new Thread(Corners::runner);
            thread.start();
            thread.join();
        }
    }

    static void rounds(int rounds) throws ReflectiveOperationException {
        Object[] objects = {LOCK, new Hashed()};
        Reference<?>[] references = {new WeakReference<>(LOCK), new SoftReference<>(LOCK)};
        for (int round = 0; round < rounds; round++) {
            constructors(round);
            reflection(round);
            handlers();
            sink += intrinsics(round, objects, references) + implicit(null);
        }
        expect("@.rounds;@.constructors;@.after", rounds);
        expect("@.constructors;@$Derived.<init>;@$Base.<init>;java.lang.Object.<init>", rounds * 3 / 4);
        expect("@.reflected", rounds);
        expect("@.rounds;@.reflection;@.after", rounds);
        expect("@.rounds;@.handlers;@.after", 2L * rounds);
        expect("@.handlers;java.lang.System.arraycopy", rounds);
        for (String callee : "Math.max Math.sqrt Integer.bitCount System.nanoTime".split(" ")) {
            expect("@.rounds;@.intrinsics;java.lang." + callee, rounds);
        }
        expect("@.intrinsics;java.lang.Object.hashCode", rounds / 2);
        expect("@.intrinsics;@$Hashed.hashCode;java.lang.Object.hashCode", rounds / 2);
        expect("@.intrinsics;java.lang.ref.Reference.get", rounds / 2);
        expect("@.intrinsics;java.lang.ref.SoftReference.get;java.lang.ref.Reference.get", rounds / 2);
        expect("@.implicit;java.lang.NullPointerException.<init>", rounds);
    }

    static void initialiser() {
        try {
            sink += Broken.VALUE;
        } catch (ExceptionInInitializerError expected) {
            after();
        }
        expect("@.initialiser;@$Broken.<clinit>;@$Derived.checked", 1);
        expect("@.main;@.initialiser;@.after", 1);
    }

    public static void main(String[] args) throws Exception {
        rounds(Integer.parseInt(args[0]) * 4);
        initialiser();
        String words = String.join(" ", args);
        if (words.contains("overflow")) {
            overflow();
            expect("@.dive", dives);
            expect("@.main;@.overflow;@.after", 1);
        }
        if (words.contains("deep")) {
            // An interpreter without probes gets about 11,000 deep.
            expect("@.descend", 1 + descend(9000));
        }
        if (words.contains("virtual")) virtualThreads(300);
        if (words.contains("relay")) relay(2000);
        TRUTH.forEach((path, calls) -> System.out.println("truth " + path + " " + calls));
        if (words.contains("wait")) {
            System.out.println("ready");
            System.in.read();
        }
    }
}
