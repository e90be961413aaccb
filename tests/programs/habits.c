// Each habit has a mended twin, which does the same work. The arguments are the habit and, for the twin, "mended".
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH = 5 << 20, STEPS = 20 };

struct solver {
    long size, steps;
    double *scratch;
    long id;
};

// From opaque.c, which has no debug data.
struct solver *solver_alloc(long size);
double solver_run(struct solver *solver);

static long next(long state) { return (state * 1103515245 + 12345) & 0x7fffffff; }

__attribute__((noipa)) static double fill(double *values, int step) {
    for (long index = 0; index < LENGTH; index++) values[index] = index + step;
    return values[step];
}

static double temporary(int is_mended) {
    double sum = 0, *kept = is_mended ? malloc(LENGTH * sizeof *kept) : NULL;
    for (int step = 0; step < STEPS; step++) {
        double *fluxes = is_mended ? kept : malloc(LENGTH * sizeof *fluxes);
        sum += fill(fluxes, step);
        if (!is_mended) free(fluxes);
    }
    return sum;
}

// Both threads read all of a table. One has three times the work, unless it is mended.
static double lookups(int is_mended) {
    long *table = malloc(LENGTH * sizeof *table), sum = 0;
    for (long index = 0; index < LENGTH; index++) table[index] = index & 1;
#pragma omp parallel reduction(+ : sum) num_threads(2)
    {
        long state = 1 + omp_get_thread_num(), count = is_mended ? 4 << 20 : omp_get_thread_num() ? 2 << 20 : 6 << 20;
        for (long done = 0; done < count; done++) sum += table[(state = next(state + sum)) % LENGTH];
    }
    return sum;
}

static int compare(const void *one, const void *other) { return *(const int *)one - *(const int *)other; }

static double libraries(void) {
    struct solver *solver = solver_alloc(LENGTH);
    int *keys = malloc(LENGTH / 4 * sizeof *keys);
    for (long index = 0, state = 1; index < LENGTH / 4; index++) keys[index] = (state = next(state)) >> 2;
    qsort(&keys[0], LENGTH / 4, sizeof *keys, compare);
    return solver_run(solver) + keys[0];
}

int main(int count, char **arguments) {
    if (count < 2) return 2;
    int is_temporary = !strcmp(arguments[1], "temporary"), is_lookups = !strcmp(arguments[1], "lookups");
    printf("%g\n", is_temporary ? temporary(count > 2) : is_lookups ? lookups(count > 2) : libraries());
}
