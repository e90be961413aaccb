package shop;

import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** A Spring Boot service that sorts a catalogue, counts under a lock, and answers in JSON. */
@SpringBootApplication
@RestController
public class Shop {
    private final Map<String, Integer> views = new TreeMap<>();

    public record Item(String name, int price) {}

    @GetMapping("/items")
    public List<Item> items() {
        List<Item> cheapest = new Random(1).ints(1500, 0, 100_000).mapToObj(price -> new Item("item-" + price, price))
                .sorted(Comparator.comparing(Item::name)).limit(100).toList();
        synchronized (views) {
            cheapest.forEach(item -> views.merge(item.name(), 1, Integer::sum));
        }
        return cheapest;
    }

    public static void main(String[] arguments) {
        SpringApplication.run(Shop.class, arguments);
    }
}
