/** Java calls C, which calls Java again. */
public final class Upcall {
    static native void down();

    static void up() { Truth.spin(300_000); }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        // Libraries that ship inside jars are deleted as soon as they are loaded.
        if (args.length > 1 && !new java.io.File(args[0]).delete()) throw new IllegalStateException(args[0]);
        Truth.start("work with a name longer than Linux keeps", () -> { while (Truth.running()) down(); }).join();
    }
}
