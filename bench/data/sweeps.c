/* A fixed amount of work on memory: it fills and frees a list, and sweeps and gathers from two arrays. */
#include <stdio.h>
#include <stdlib.h>

enum { WORDS = 1 << 22, NODES = 1 << 15, ROUNDS = 100 };

struct node {
    struct node *next;
    long value;
};

int main(void) {
    long *source = calloc(WORDS, sizeof *source), *target = calloc(WORDS, sizeof *target), sum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct node *list = NULL;
        for (long i = 0; i < WORDS; i++) target[i] = source[i] + i;
        for (long i = 0; i < NODES; i++) {
            struct node *node = malloc(sizeof *node);
            *node = (struct node){list, target[(sum += i * 1664525 + 1) & (WORDS - 1)]};
            list = node;
        }
        for (struct node *next; list; list = next) {
            next = list->next;
            source[list->value & (WORDS - 1)]++;
            free(list);
        }
    }
    printf("%ld\n", sum + source[7]);
}
