/* Forks while another thread holds the lock on the loader's list, as one does that throws or loads a library. */
#define _GNU_SOURCE
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static sem_t is_holding, has_forked;
static void *volatile kept;

static int hold(struct dl_phdr_info *object, size_t size, void *data) {
    (void)object, (void)size, (void)data;
    sem_post(&is_holding);
    while (sem_wait(&has_forked) != 0) {}
    return 1;
}

static void *walk(void *unused) {
    dl_iterate_phdr(hold, NULL);
    return unused;
}

static void in_child(void) { kept = malloc(1 << 24); }

int main(void) {
    pthread_t walker;
    sem_init(&is_holding, 0, 0);
    sem_init(&has_forked, 0, 0);
    pthread_create(&walker, NULL, walk, NULL);
    while (sem_wait(&is_holding) != 0) {}
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        in_child();
        _exit(0);
    }
    int status;
    sem_post(&has_forked);
    pthread_join(walker, NULL);
    waitpid(child, &status, 0);
    printf("status %d\n", status);
}
