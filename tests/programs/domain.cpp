// An object whose members are its arrays, and a parallel region that calls a function.
#include <cstdio>
#include <vector>

namespace mesh {
struct Domain {
    std::vector<long> m_x, m_y;

    __attribute__((noinline)) void resize(long length) {
        m_x.resize(length);
        m_y.resize(length);
        m_y[0] = 1;
    }
};

__attribute__((noinline)) long gather(const long *x, const long *y, long length, long state) {
    for (int done = 0; done < 1000; done++) {
        state = (state * 1103515245 + 12345 + x[state % length]) & 0x7fffffff;
        state = (state * 1103515245 + 12345 + y[state % length]) & 0x7fffffff;
    }
    return state;
}

__attribute__((noinline)) long step(const Domain &domain, int rounds) {
    long sum = 0, length = domain.m_x.size();
    const long *x = domain.m_x.data(), *y = domain.m_y.data();
#pragma omp parallel for reduction(+ : sum) num_threads(2)
    for (int round = 0; round < rounds; round++) sum += gather(x, y, length, round);
    return sum;
}
}  // namespace mesh

int main() {
    mesh::Domain domain;
    domain.resize(2 << 20);
    std::printf("%ld\n", mesh::step(domain, 1000));
}
