import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** An accidental quadratic, beside work that is linear: {@code Dedup COUNT [wait]}. */
public final class Dedup {
    static String name(int number) {
        return "item".concat(String.valueOf(number));
    }

    static int distinct(int count) {
        List<String> seen = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            String name = name(i);
            if (!seen.contains(name)) seen.add(name);
        }
        return seen.size();
    }

    public static void main(String[] args) throws IOException {
        if (args.length > 1) {
            System.out.println("ready");
            System.in.read();
        }
        System.out.println(distinct(Integer.parseInt(args[0])));
    }
}
