import java.security.MessageDigest;

/** Time in intrinsics that realign the stack, and use the frame pointer's register for other things. */
public final class Digests {
    static final byte[] SHORT = new byte[64], LONG = new byte[1 << 16];

    static void oneBlock(MessageDigest digest) { for (int i = 0; i < 3000; i++) Truth.sink = digest.digest(SHORT)[0]; }

    static void manyBlocks(MessageDigest digest) { for (int i = 0; i < 20; i++) Truth.sink = digest.digest(LONG)[0]; }

    public static void main(String[] args) throws Exception {
        MessageDigest digest = MessageDigest.getInstance("SHA-512");
        Truth.run(
            () -> Truth.time("Digests.oneBlock", () -> oneBlock(digest)),
            () -> Truth.time("Digests.manyBlocks", () -> manyBlocks(digest)));
    }
}
