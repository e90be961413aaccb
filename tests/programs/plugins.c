/* Loads and unloads each library that its arguments name, twenty times, and calls its function. With PLUGIN defined, it
   is such a library, whose work has that name. */
#include <dlfcn.h>
#include <stddef.h>

#ifdef PLUGIN
void PLUGIN(void) {}

void run(void) { PLUGIN(); }
#else
static void use(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    void (*run)(void) = (void (*)(void))dlsym(library, "run");
    if (run) run();
    dlclose(library);
}

int main(int argc, char **argv) {
    for (int round = 0; round < 20; round++) {
        for (int i = 1; i < argc; i++) use(argv[i]);
    }
}
#endif
