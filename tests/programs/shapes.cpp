// Inlined and mangled C++ frames, while exceptions fly and libraries load and unload.
#include <dlfcn.h>

#include <cstdio>
#include <stdexcept>

namespace shapes {

volatile double sink;

template <typename T> struct Circle {
    __attribute__((always_inline)) T area(T radius) {
        for (int i = 0; i < 20000; i++) radius = radius * 0.999 + 1;
        return radius;
    }
};

__attribute__((noipa)) void measure(int round) {
    sink = Circle<double>().area(round);
    throw std::runtime_error("measured");
}

}  // namespace shapes

int main() {
    int caught = 0;
    for (int round = 0; round < 4000; round++) {
        void *library = dlopen("libresolv.so.2", RTLD_NOW);
        try {
            shapes::measure(round);
        } catch (const std::runtime_error &) {
            caught += dlsym(library, "inet_net_pton") != nullptr;
        }
        dlclose(library);
    }
    std::printf("%d caught\n", caught);
}
