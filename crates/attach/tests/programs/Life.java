import com.sun.management.HotSpotDiagnosticMXBean;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;

/** Idles, and ends in the way that standard input names. */
public class Life {
    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line = input.readLine(); line != null && !line.equals("return"); line = input.readLine()) {
            if (line.equals("exit")) {
                System.exit(3);
            } else if (line.equals("halt")) {
                Runtime.getRuntime().halt(4);
            } else if (line.equals("flag")) {
                HotSpotDiagnosticMXBean vm = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
                System.out.println(vm.getVMOption("DebugNonSafepoints").getValue());
            }
        }
    }
}
