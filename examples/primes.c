// Lists the primes below three million by trial division, to have something to profile.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

struct prime {
    int value;
    struct prime *smaller;
};

static bool is_prime(int number) {
    for (int divisor = 2; divisor * divisor <= number; divisor++) {
        if (number % divisor == 0) return false;
    }
    return true;
}

__attribute__((noinline)) static struct prime *list_primes(int limit) {
    struct prime *largest = NULL;
    for (int number = 2; number < limit; number++) {
        if (!is_prime(number)) continue;
        struct prime *found = malloc(sizeof *found);
        if (!found) abort();
        *found = (struct prime){number, largest};
        largest = found;
    }
    return largest;
}

int main(void) {
    printf("the largest is %d\n", list_primes(3000000)->value);
}
