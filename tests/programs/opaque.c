// A library that returns a handle, and keeps an array behind it.
#include <stdlib.h>
#include <string.h>

struct solver {
    long size, steps;
    double *scratch;
    long id;
};

struct solver *solver_alloc(long size) {
    struct solver *solver = calloc(1, sizeof *solver);
    solver->size = size;
    solver->scratch = memset(malloc(size * sizeof(double)), 1, size * sizeof(double));
    return solver;
}

double solver_run(struct solver *solver) {
    double sum = 0;
    for (long done = 0, state = 1; done < 1 << 20; done++) {
        state = (state * 1103515245 + 12345 + (long)sum) & 0x7fffffff;
        sum += solver->scratch[state % solver->size];
    }
    return sum;
}
