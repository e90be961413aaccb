// Leaks 20 MB of blocks and 3 MiB of a mapping, and gives back all else.
#include <stdlib.h>
#include <sys/mman.h>

void *volatile kept;

static void leak(void) { kept = malloc(1000); }

static void churn(void) {
    kept = calloc(10, 100);
    kept = realloc(kept, 2000);
    free(kept);
}

static void punch(void) {
    char *start = mmap(NULL, 4 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(start + (1 << 20), 1 << 20);
}

static void reserve(void) { kept = mmap(NULL, 1 << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

int main(void) {
    for (int round = 0; round < 20000; round++) {
        leak();
        churn();
    }
    punch();
    reserve();
    return 0;
}
