/* Large blocks and statics: a pointer chase, a gather, a matrix read by columns, a stream, and a decoy that is accessed
 * most often and always cached. */
#include "turns.h"

enum { NODES = 1 << 19, TABLE_WORDS = 1 << 22, ROWS = 2048, COLUMNS = 2048, STREAM_WORDS = 1 << 21, HOT_WORDS = 512 };

struct node {
    struct node *next;
    uint64_t padding[7];
};

static uint64_t grid[ROWS][COLUMNS];
static volatile uint64_t hot_counts[HOT_WORDS];
static struct node *list;
static uint64_t *table, *stream;

NOINLINE static struct node *make_list(void) {
    struct node *nodes = malloc(NODES * sizeof *nodes);
    touched(nodes, NODES * sizeof *nodes);
    for (size_t i = 0; i < NODES; i++) nodes[i].next = &nodes[(i * 1664525 + 1013904223) % NODES];
    return nodes;
}

NOINLINE static uint64_t *make_table(void) {
    uint64_t *words = calloc(TABLE_WORDS, sizeof *words);
    return touched(words, TABLE_WORDS * sizeof *words);
}

NOINLINE static uint64_t *make_stream(void) {
    uint64_t *words = calloc(STREAM_WORDS, sizeof *words);
    return touched(words, STREAM_WORDS * sizeof *words);
}

NOINLINE static void chase_list(void) {
    struct node *node = list;
    for (int i = 0; i < 10000; i++) node = node->next;
    list = node;
}

NOINLINE static void gather_table(void) {
    uint64_t state = sink | 1, sum = 0;
    for (int i = 0; i < 100000; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        sum += table[(state >> 40) % TABLE_WORDS];
    }
    sink = state + sum;
}

NOINLINE static void stride_grid(void) {
    static size_t column;
    uint64_t sum = 0;
    for (int i = 0; i < 32; i++) {
        column = (column + 8 * 37) % COLUMNS;
        for (size_t row = 0; row < ROWS; row++) sum += grid[row][column];
    }
    sink += sum;
}

NOINLINE static void scan_stream(void) {
    uint64_t sum = 0;
    for (size_t i = 0; i < STREAM_WORDS; i += 8) sum += stream[i];
    sink += sum;
}

NOINLINE static void bump_hot_counts(void) {
    for (int pass = 0; pass < 2000; pass++)
        for (size_t i = 0; i < HOT_WORDS; i++) hot_counts[i]++;
}

int main(int argc, char **argv) {
    const struct turn turns[] = {
        {"make_list", chase_list, 0.38},    {"make_table", gather_table, 0.27},     {"grid", stride_grid, 0.18},
        {"make_stream", scan_stream, 0.11}, {"hot_counts", bump_hot_counts, 0.06},
    };
    list = make_list();
    table = make_table();
    stream = make_stream();
    touched(grid, sizeof grid);
    take_turns(turns, sizeof turns / sizeof *turns, argc > 1 ? atof(argv[1]) : 3);
}
