import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.Deflater;

/** For each line of input, leaks 40 MB on the heap and 50 MB off it over two seconds, beside much that is freed. */
public final class Leaky {
    private static final List<Object> KEPT = new ArrayList<>();
    private static volatile Object latest;

    private Leaky() {}

    private static void heap() {
        KEPT.add(new byte[400_000]);
    }

    private static void direct() {
        KEPT.add(ByteBuffer.allocateDirect(500_000));
    }

    private static void garbage() {
        for (int count = 0; count < 40; count++) {
            latest = new int[25_000];
        }
        new Deflater().end();
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        System.out.println("ready");
        while (input.readLine() != null) {
            for (int step = 0; step < 100; step++) {
                heap();
                direct();
                garbage();
                Thread.sleep(20);
            }
            System.out.println("leaked");
        }
    }
}
