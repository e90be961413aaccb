import java.util.HashMap;
import java.util.Map;

/** Something to profile: finds primes the slow way, and counts their last digits the wasteful way. */
public final class Primes {
    static boolean isPrime(int candidate) {
        for (int divisor = 2; divisor * divisor <= candidate; divisor++) {
            if (candidate % divisor == 0) return false;
        }
        return true;
    }

    static String lastDigit(int number) {
        return String.format("%d", number).replaceAll(".*(.)", "$1");
    }

    public static void main(String[] args) {
        Map<String, Integer> counts = new HashMap<>();
        for (int candidate = 2; candidate < 6_000_000; candidate++) {
            if (isPrime(candidate)) counts.merge(lastDigit(candidate), 1, Integer::sum);
        }
        System.out.println("Primes by last digit: " + counts);
    }
}
