// C++: a member vector of structs, a map's nodes, and two arrays from one line.
#include <map>
#include <vector>

#include "turns.h"

constexpr size_t COUNT = 1 << 18, WORDS = 1 << 22, STEPS = 4000;

struct Order {
    long price;
    long quantity;
    char note[112];
};

struct Book {
    std::vector<Order> orders;

    NOINLINE void open() {
        orders.resize(COUNT);
        sink = orders.size();
    }
};

static Book book;
static std::map<uint64_t, uint64_t> index_by_key;
static uint64_t *bids, *asks, state = 1;

NOINLINE static void read_orders() {
    uint64_t at = next_random(&state);
    for (size_t i = 0; i < STEPS; i++) at = at * 1664525 + 1013904223 + book.orders[at % COUNT].quantity;
    sink = at;
}

NOINLINE static void walk_map() {
    static auto at = index_by_key.end();
    for (size_t i = 0; i < STEPS; i++) at = at == index_by_key.end() ? index_by_key.begin() : std::next(at);
}

NOINLINE static void gather(const uint64_t *words) {
    uint64_t at = next_random(&state);
    for (size_t i = 0; i < STEPS; i++) at = at * 1664525 + 1013904223 + words[at % WORDS];
    sink = at;
}

int main(int argc, char **argv) {
    const turn turns[] = {
        {"Book::orders", read_orders, 0.35},
        {"index_by_key", walk_map, 0.2},
        {"bids", [] { gather(bids); }, 0.3},
        {"asks", [] { gather(asks); }, 0.15},
    };
    book.open();
    for (size_t i = 0; i < 2 * COUNT; i++) index_by_key.emplace(next_random(&state), i);
    bids = new uint64_t[WORDS], asks = new uint64_t[WORDS];
    touched(bids, WORDS * sizeof *bids);
    touched(asks, WORDS * sizeof *asks);
    take_turns(turns, sizeof turns / sizeof *turns, argc > 1 ? atof(argv[1]) : 3);
}
