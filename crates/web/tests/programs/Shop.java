import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;
import java.util.regex.Pattern;

/** A little of everything that the viewer shows: phases, recursion, garbage, a hot lock and an idle thread. */
public class Shop {
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private static final Pattern ORDER = Pattern.compile("(\\w+)-(\\d+)");
    private static final Map<String, Long> stock = new HashMap<>();
    private static volatile long sink;

    public static void main(String[] args) throws Exception {
        ExecutorService mailer = Executors.newSingleThreadExecutor(task -> new Thread(task, "mailer"));
        mailer.submit(() -> {});
        repeat(300, Shop::loadCatalogue);
        List<Thread> tills = new ArrayList<>();
        for (int number = 1; number <= 3; number++) {
            tills.add(new Thread(() -> repeat(300, Shop::sell), "till-" + number));
        }
        tills.forEach(Thread::start);
        for (Thread till : tills) till.join();
        mailer.shutdown();
    }

    /** By the thread's CPU time, so that a busy machine gives as many samples. */
    static void repeat(long milliseconds, Runnable work) {
        long end = THREADS.getCurrentThreadCpuTime() + milliseconds * 1_000_000;
        while (THREADS.getCurrentThreadCpuTime() < end) work.run();
    }

    static void loadCatalogue() {
        Map<String, byte[]> pictures = new HashMap<>();
        for (int item = 0; item < 50_000; item++) pictures.put("item-" + item, new byte[300]);
        sink = pictures.size();
    }

    static void sell() {
        for (int item = 0; item < 2_000; item++) {
            if (ORDER.matcher("item-" + item).matches()) sink = item;
        }
        synchronized (stock) {
            stock.merge("sold", price(26), Long::sum);
            // So that the tills contend however few CPUs they get.
            LockSupport.parkNanos(1_000_000);
        }
    }

    static long price(int level) {
        return level < 2 ? level : price(level - 1) + price(level - 2);
    }
}
