/* An engine with nested scopes and generated code. It prints each tag's share by its own clock. */
#define _DEFAULT_SOURCE 1
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "ascribe_tags.h"

enum { SCAN, FILTER, LEAF, GENERATED, CALLED, KINDS };
static const char *const names[KINDS] = {"Scan", "Filter", "Leaf", "Generated", "Called"};
static ascribe_tag tags[KINDS];
static double spent[KINDS], began;
static volatile unsigned long sink;

static void charge(int kind) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    spent[kind] += time.tv_sec + time.tv_nsec / 1e9 - began;
    began = time.tv_sec + time.tv_nsec / 1e9;
}

static int compare(const void *one, const void *other) {
    return atoi((const char *)one) - atoi((const char *)other);
}

static void sort(int times) {
    for (int time = 0; time < times; time++) {
        char rows[500][16];
        for (int row = 0; row < 500; row++) snprintf(rows[row], sizeof rows[row], "%d", rand());
        qsort(rows, 500, sizeof rows[0], compare);
    }
}

/* It calls nothing, so its locals may lie below the stack pointer. */
static __attribute__((noinline)) void leaf(void) {
    ASCRIBE_SCOPE(tags[LEAF]);
    for (int step = 0; step < 300000; step++) sink = sink * 31 + 1;
}

static void from_generated(void) {
    sort(2);
    charge(GENERATED);
    ASCRIBE_SCOPE(tags[CALLED]);
    sort(1);
    charge(CALLED);
}

int main(void) {
    /* push rbp; mov rbp, rsp; call rdi; pop rbp; ret */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void (*generated)(void (*)(void));
    memcpy(page, code, sizeof code);
    memcpy(&generated, &page, sizeof page);
    ascribe_tag query = ascribe_define(ASCRIBE_ROOT, "query", "<q1>");
    for (int kind = 0; kind < KINDS; kind++) tags[kind] = ascribe_define(query, "operator", names[kind]);
    ascribe_map_code(tags[GENERATED], page, sizeof code);
    if (fork() == 0) {
        ascribe_count_rows(tags[FILTER], 7);
        exit(0);
    }
    wait(NULL);
    charge(SCAN);
    spent[SCAN] = 0;
    double total = 0;
    for (int round = 0; round < 250; round++) {
        ASCRIBE_SCOPE(tags[SCAN]);
        sort(2);
        charge(SCAN);
        {
            ASCRIBE_SCOPE(tags[FILTER]);
            ASCRIBE_SCOPE(ASCRIBE_ROOT);
            sort(4);
            charge(FILTER);
        }
        leaf();
        charge(LEAF);
        generated(from_generated);
        ascribe_count_rows(tags[SCAN], 1000);
    }
    for (int kind = 0; kind < KINDS; kind++) total += spent[kind];
    for (int kind = 0; kind < KINDS; kind++) printf("%s %f\n", names[kind], spent[kind] / total);
    return 0;
}
