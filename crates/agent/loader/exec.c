/*
 * Keeps LD_PRELOAD right for the programs that this one starts.
 *
 * A script that unsets or replaces the variable would leave its JVM without the agent, so this library is put back.
 * And where it could not be opened, as under another root directory, the dynamic loader would print an error, so it is
 * taken out.
 */
#define _GNU_SOURCE
#include "loader.h"
#include <limits.h>
#include <spawn.h>
#include <unistd.h>

#pragma weak environ

#define PRELOAD "LD_PRELOAD="
#define ANY_OF_OURS "libascribe-agent-"
#define THIS_LIBRARY "libascribe-agent-loader-"
/* An empty entry, which the dynamic loader skips, ends a list that this library has been put back into. */
#define PUT_BACK_MARK ":"

/* A changed environment is built on the stack. A larger one is left as it is. */
enum { MOST_VARIABLES = 2048, LONGEST_LIST = 8192 };

/* As LD_PRELOAD names this library. */
static char own_entry[PATH_MAX];

static size_t entry_length(const char *list) {
    size_t length = 0;
    while (list[length] && list[length] != ':' && list[length] != ' ') length++;
    return length;
}

static const char *next_entry(const char *list) {
    list += entry_length(list);
    return *list ? list + 1 : list;
}

/*
 * The list that was put back is a second LD_PRELOAD, which the dynamic loader prefers. It is hidden here, so that the
 * program sees what its parent gave it: some start themselves again until the variable is as they want it.
 */
__attribute__((constructor)) static void find_own_entry(int count, char **arguments, char **variables) {
    (void)count, (void)arguments;
#ifndef __GLIBC__
    /* Only glibc gives a constructor arguments. */
    variables = environ;
#endif
    for (; variables && *variables; variables++) {
        for (const char *list = after(*variables, PRELOAD); list && *list; list = next_entry(list)) {
            size_t length = entry_length(list);
            if (!holds(list, length, THIS_LIBRARY) || length >= sizeof own_entry) continue;
            copy_text(own_entry, list, length);
            if (is_equal(list + length, PUT_BACK_MARK) && !variables[1]) *variables = "ASCRIBE_PRELOADED=1";
        }
    }
}

enum change { NONE, PUT_BACK, TAKE_OUT };

struct plan {
    enum change change;
    /* The value of LD_PRELOAD. */
    const char *list;
    size_t variable_count;
};

static struct plan plan_for(char *const *variables) {
    struct plan plan = {NONE, "", 0};
    int has_recorder = 0, lists_libraries = 0;
    for (; variables && *variables; variables++, plan.variable_count++) {
        if (after(*variables, PRELOAD)) plan.list = after(*variables, PRELOAD);
        if (after(*variables, "ASCRIBE_RECORDER=")) has_recorder = 1;
        /* ldd would print this library among the program's. */
        if (after(*variables, "LD_TRACE_LOADED_OBJECTS=")) lists_libraries = 1;
    }
    size_t length = length_of(plan.list);
    if (plan.variable_count > MOST_VARIABLES || length > LONGEST_LIST) return (struct plan){NONE, "", 0};
    if (lists_libraries || !is_own_file_readable()) {
        if (holds(plan.list, length, ANY_OF_OURS)) plan.change = TAKE_OUT;
    } else if (has_recorder && *own_entry && !holds(plan.list, length, THIS_LIBRARY)) {
        plan.change = PUT_BACK;
    }
    return plan;
}

/* Fills `changed`, which has room for two more variables, and `assignment`, which has room for the new list. */
static char **carry_out(struct plan plan, char *const *variables, char **changed, char *assignment) {
    char **last = changed;
    for (; *variables; variables++) {
        if (plan.change == PUT_BACK || !after(*variables, PRELOAD)) *last++ = *variables;
    }
    char *start = copy_text(assignment, PRELOAD, length_of(PRELOAD)), *end = start;
    for (const char *list = plan.list; *list; list = next_entry(list)) {
        size_t length = entry_length(list);
        if (length == 0 || (plan.change == TAKE_OUT && holds(list, length, ANY_OF_OURS))) continue;
        end = copy_text(copy_text(end, list, length), ":", 1);
    }
    if (plan.change == PUT_BACK) {
        end = copy_text(copy_text(end, own_entry, length_of(own_entry)), PUT_BACK_MARK, length_of(PUT_BACK_MARK));
    } else if (end > start) {
        end[-1] = 0;
    }
    if (end > start) *last++ = assignment;
    *last = NULL;
    return changed;
}

/* Returns `unchanged` if `given` will do, and else `call`, in which `variables` is the environment to pass. */
#define RETURN_WITH_ENVIRONMENT(given, unchanged, call)                                                                \
    struct plan plan = plan_for(given);                                                                                \
    if (plan.change == NONE) return unchanged;                                                                         \
    char *changed[plan.variable_count + 2];                                                                            \
    char assignment[sizeof PRELOAD + length_of(plan.list) + length_of(own_entry) + 2];                                 \
    char **variables = carry_out(plan, given, changed, assignment);                                                    \
    return call

EXPORTED int execve(const char *path, char *const arguments[], char *const given[]) {
    RETURN_WITH_ENVIRONMENT(given, NEXT(execve)(path, arguments, given), NEXT(execve)(path, arguments, variables));
}

EXPORTED int execvpe(const char *file, char *const arguments[], char *const given[]) {
    RETURN_WITH_ENVIRONMENT(given, NEXT(execvpe)(file, arguments, given), NEXT(execvpe)(file, arguments, variables));
}

EXPORTED int execv(const char *path, char *const arguments[]) {
    RETURN_WITH_ENVIRONMENT(environ, NEXT(execv)(path, arguments), NEXT(execve)(path, arguments, variables));
}

EXPORTED int execvp(const char *file, char *const arguments[]) {
    RETURN_WITH_ENVIRONMENT(environ, NEXT(execvp)(file, arguments), NEXT(execvpe)(file, arguments, variables));
}

#define SPAWNING(name)                                                                                                 \
    EXPORTED int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,                         \
                      const posix_spawnattr_t *attributes, char *const arguments[], char *const given[]) {             \
        RETURN_WITH_ENVIRONMENT(given, NEXT(name)(pid, path, actions, attributes, arguments, given),                   \
                                NEXT(name)(pid, path, actions, attributes, arguments, variables));                     \
    }

SPAWNING(posix_spawn)
SPAWNING(posix_spawnp)
