/* A fixed amount of work on memory: it sweeps two arrays, and gathers from one into a list and scatters to the other.
   With an argument, each node of the list is allocated and freed, between two cache misses. */
#include <stdio.h>
#include <stdlib.h>

enum { WORDS = 1 << 22, NODES = 1 << 15, ROUNDS = 100 };

struct node {
    struct node *next;
    long value;
};

int main(int argc, char **argv) {
    (void)argv;
    struct node *pool = argc > 1 ? NULL : calloc(NODES, sizeof *pool);
    long *source = calloc(WORDS, sizeof *source), *target = calloc(WORDS, sizeof *target), sum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct node *list = NULL;
        for (long i = 0; i < WORDS; i++) target[i] = source[i] + i;
        for (long i = 0; i < NODES; i++) {
            struct node *node = pool ? &pool[i] : malloc(sizeof *node);
            *node = (struct node){list, target[(sum += i * 1664525 + 1) & (WORDS - 1)]};
            list = node;
        }
        for (struct node *next; list; list = next) {
            next = list->next;
            source[list->value & (WORDS - 1)]++;
            if (!pool) free(list);
        }
    }
    printf("%ld\n", sum + source[7]);
}
