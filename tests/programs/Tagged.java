import ascribe.Tag;

/** An engine with nested scopes and mapped lines. It prints each tag's share by its own clock. */
@SuppressWarnings("try")
public final class Tagged {
    static volatile Object sink;

    static int nextLine() { return new Throwable().getStackTrace()[1].getLineNumber() + 1; }

    static final int GENERATED_LINE = nextLine();
    static void generated() { Truth.spin(400_000); }

    static void filter() {
        Truth.spin(200_000);
        sink = new byte[100_000];
    }

    public static void main(String[] args) {
        Tag query = Tag.ROOT.define("query", "<q1>");
        Tag scan = query.define("operator", "Scan");
        Tag filter = query.define("operator", "Filter");
        query.define("operator", "Generated").mapLines("Tagged", GENERATED_LINE, GENERATED_LINE);
        Truth.cpu();
        for (int round = 0; round < 250; round++) {
            try (Tag.Scope outer = scan.enter()) {
                try (Tag.Scope inner = filter.enter()) {
                    Truth.time("Filter", Tagged::filter);
                }
                Truth.time("Scan", () -> Truth.spin(800_000));
                Truth.time("Generated", Tagged::generated);
            }
            scan.countRows(1000);
        }
        Truth.print("Tagged.main");
    }
}
