/*
 * Brings the agent into a process as its Python interpreter starts.
 *
 * An interpreter may be a program of its own, part of another, or a library that is loaded late, and it has many entry
 * points. But each sets up its locks before it runs any code, with a function that little else calls.
 */
#define _GNU_SOURCE
#include "loader.h"
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>

#pragma weak getenv

static void (*note_jvm_call)(int socket);

static void start_agent(const void *interpreter) {
    const char *path = getenv("ASCRIBE_TAGS");
    if (!path || !NEXT(dlopen)) return;
    void *agent = NEXT(dlopen)(path, RTLD_LAZY);
    void (*start)(const void *interpreter) = agent ? NEXT(dlsym)(agent, "ascribe_start_in_python") : NULL;
    if (start) {
        start(interpreter);
        note_jvm_call = NEXT(dlsym)(agent, "ascribe_note_jvm_call");
    } else {
        NEXT(dlerror)();
    }
}

EXPORTED int pthread_condattr_setclock(pthread_condattr_t *attributes, clockid_t clock) {
    static const void *last_caller;
    const void *caller = __builtin_return_address(0);
    if (caller != last_caller) {
        last_caller = caller;
        if (definition_beside(caller, "Py_IsInitialized")) start_agent(caller);
    }
    return NEXT(pthread_condattr_setclock) ? NEXT(pthread_condattr_setclock)(attributes, clock) : ENOSYS;
}

/* A call in Py4J's protocol is lines: "c", the object, the method, its arguments, and "e". */
EXPORTED ssize_t send(int socket, const void *bytes, size_t length, int flags) {
    const char *text = bytes;
    if (note_jvm_call && length > 8 && after(text, "c\n") && after(text + length - 3, "\ne\n")) note_jvm_call(socket);
    return NEXT(send) ? NEXT(send)(socket, bytes, length, flags) : -1;
}
