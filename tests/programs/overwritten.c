// Waits under one function of a large library, and after a line of input under another, without running it again.
#ifdef LIBRARY
const char ballast[2 << 20] = {1};

void first(void (*callback)(void)) { callback(); }

void second(void) {}
#else
#include <unistd.h>

void first(void (*callback)(void));
void second(void);

static void after(void) {
    for (char byte; read(0, &byte, 1) > 0;) {}
    _exit(0);
}

static void before(void) {
    char byte;
    if (write(1, "ready\n", 6) < 0 || read(0, &byte, 1) < 0) _exit(1);
    __asm__ volatile("and $-16, %%rsp; push %0; jmp *%1" : : "r"((char *)second + 1), "r"(after));
}

int main(void) { first(before); }
#endif
