// Keeps the loader's and the unwinder's locks busy on two threads.
#include <dlfcn.h>

#include <cassert>
#include <stdexcept>
#include <thread>

static void churn() {
    for (int i = 0; i < 2000; i++) {
        void *library = dlopen("libresolv.so.2", RTLD_NOW);
        assert(library && dlsym(library, "malloc") && dlclose(library) == 0);
        try {
            throw std::runtime_error("thrown");
        } catch (const std::runtime_error &) {
        }
    }
}

int main() {
    std::thread other(churn);
    churn();
    other.join();
}
