/* The other kinds of variable: small nodes of a list and of a tree, a mapping, a local, fields, and one address that
 * two blocks hold in turn. */
#include <malloc.h>
#include <sys/mman.h>

#include "turns.h"

enum { NODES = 1 << 18, DEPTH = 18, WORDS = 1 << 22, LOCAL_WORDS = 1 << 14, BODIES = 1 << 18, STEPS = 20000 };

struct link {
    long key;
    struct link *next;
    char payload[96];
};

struct branch {
    struct branch *left, *right;
    char payload[96];
};

typedef struct {
    double mass;
    struct {
        double x, y;
    } position;
    char name[104];
} body;

static struct link *links;
static struct branch *root;
static uint64_t *pages, *volatile local_words;
static body *bodies;
static uint64_t state = 1;

NOINLINE static void *xmalloc(size_t bytes) {
    void *block = malloc(bytes);
    if (!block) abort();
    return block;
}

NOINLINE static struct link *make_links(void) {
    static struct link *all[NODES];
    for (size_t i = 0; i < NODES; i++) {
        struct link *fresh = xmalloc(sizeof *fresh);
        all[i] = fresh;
    }
    for (size_t i = 0; i < NODES; i++) all[i]->next = all[(i * 1664525 + 1013904223) % NODES];
    return all[0];
}

NOINLINE static struct branch *grow(int depth) {
    struct branch *twig = malloc(sizeof *twig);
    twig->left = depth ? grow(depth - 1) : NULL;
    twig->right = depth ? grow(depth - 1) : NULL;
    return twig;
}

NOINLINE static void plant(void) {
    root = grow(DEPTH);
}

NOINLINE static void chase_links(void) {
    struct link *at = links;
    for (int i = 0; i < STEPS / 4; i++) at = at->next;
    links = at;
}

NOINLINE static void descend(void) {
    for (int i = 0; i < STEPS / 16; i++) {
        uint64_t turns = next_random(&state);
        for (struct branch *at = root; at; turns >>= 1) at = (&at->left)[turns & 1];
    }
}

/* Each load waits for the one before. */
NOINLINE static void gather(volatile uint64_t *words, size_t count) {
    uint64_t at = next_random(&state);
    for (int i = 0; i < STEPS / 4; i++) at = (at * 1664525 + 1013904223 + words[at % count]) & 0xffffffff;
    sink = at;
}

static void gather_pages(void) {
    gather(pages, WORDS);
}

/* It fits a cache, so any arithmetic between its loads would take much of the time. */
NOINLINE static void chase_local(void) {
    uint64_t *words = local_words, at = sink % LOCAL_WORDS;
    for (int i = 0; i < STEPS; i++) at = words[at];
    sink = at;
}

NOINLINE static void weigh(void) {
    uint64_t at = next_random(&state);
    for (int i = 0; i < STEPS / 4; i++) at = at * 1664525 + 1013904223 + (uint64_t)bodies[at % BODIES].position.y;
    sink = at;
}

static void use_earlier(void) {
    uint64_t *earlier = malloc(WORDS * sizeof *earlier);
    gather(earlier, WORDS);
    free(earlier);
}

static void use_later(void) {
    uint64_t *later = malloc(WORDS * sizeof *later);
    gather(later, WORDS / 2);
    free(later);
}

int main(int argc, char **argv) {
    const struct turn turns[] = {
        {"fresh", chase_links, 0.22}, {"twig", descend, 0.12},       {"pages", gather_pages, 0.16},
        {"local", chase_local, 0.1},  {"bodies", weigh, 0.15},       {"earlier", use_earlier, 0.08},
        {"later", use_later, 0.17},
    };
    uint64_t local[LOCAL_WORDS];
    for (size_t i = 0; i < LOCAL_WORDS; i++) local[i] = (i * 1664525 + 1013904223) % LOCAL_WORDS;
    local_words = local;
    links = make_links();
    plant();
    pages = mmap(NULL, WORDS * sizeof *pages, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    touched(pages, WORDS * sizeof *pages);
    bodies = calloc(BODIES, sizeof *bodies);
    touched(bodies, BODIES * sizeof *bodies);
    /* The heap keeps this block's pages, and gives them to `earlier` and `later`. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    free(touched(malloc(WORDS * sizeof *pages), WORDS * sizeof *pages));
    take_turns(turns, sizeof turns / sizeof *turns, argc > 1 ? atof(argv[1]) : 3);
}
