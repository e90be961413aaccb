import ascribe.Tag;

/** Prints the nanoseconds of a step that is bare, inside a scope, and between two readings of the clock. */
@SuppressWarnings("try")
public final class Scopes {
    static final int STEPS = 20_000;
    static long sink;

    static double time(Runnable step) {
        long start = 0;
        // Only the last round counts, and the others compile the step.
        for (int round = 0; round < 10; round++) {
            start = System.nanoTime();
            for (int i = 0; i < STEPS; i++) step.run();
        }
        return (double) (System.nanoTime() - start) / STEPS;
    }

    public static void main(String[] args) {
        Tag tag = Tag.ROOT.define("operator", "step");
        double bare = time(() -> sink++);
        double scoped = time(() -> { try (Tag.Scope scope = tag.enter()) { sink++; } });
        System.out.println(bare + " " + scoped + " " + time(() -> sink += System.nanoTime() - System.nanoTime()));
    }
}
