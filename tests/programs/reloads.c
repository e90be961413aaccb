/* reloads PATH ROUNDS MILLISECONDS LIBRARY..: copies each library in turn to one path, loads it, runs it for that long,
   unloads it and deletes it. Then it says "ready" and waits for a line. With WORK defined, it is such a library. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <time.h>
#include <unistd.h>

#ifdef WORK
__attribute__((noipa)) void WORK(void) {
    for (volatile int i = 0; i < 50000; i++) {}
}

void run(long milliseconds) {
    for (clock_t end = clock() + milliseconds * CLOCKS_PER_SEC / 1000; clock() < end;) WORK();
}
#else
static void use(const char *library, const char *path, long milliseconds) {
    int from = open(library, O_RDONLY), to = open(path, O_WRONLY | O_CREAT | O_EXCL, 0700);
    if (sendfile(to, from, NULL, 1 << 30) <= 0) abort();
    close(from);
    close(to);
    void *loaded = dlopen(path, RTLD_NOW);
    ((void (*)(long))dlsym(loaded, "run"))(milliseconds);
    dlclose(loaded);
    unlink(path);
}

int main(int count, char **words) {
    for (long round = 0; round < atol(words[2]); round++)
        for (int i = 4; i < count; i++) use(words[i], words[1], atol(words[3]));
    puts("ready");
    fflush(stdout);
    getchar();
}
#endif
