/* A program with an interpreter inside, which it loads only once it runs: embed_python LIBRARY SCRIPT */
#include <dlfcn.h>
#include <stdio.h>

__attribute__((noinline)) static int run_script(void *library, const char *script) {
    void (*initialize)(void) = dlsym(library, "Py_Initialize");
    int (*run)(const char *) = dlsym(library, "PyRun_SimpleString");
    initialize();
    return run(script) != 0;
}

int main(int count, char **arguments) {
    void *library = count == 3 ? dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
    if (!library) return 2;
    int status = run_script(library, arguments[2]);
    fflush(NULL);
    return status;
}
