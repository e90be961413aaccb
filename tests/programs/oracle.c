// A JVMTI agent that builds a calling context tree from MethodEntry and MethodExit. As the JVM dies, it writes the tree
// in preorder to the file that its option names, as lines of: depth, count, whether native, class, method.
#include <jvmti.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node {
    jmethodID method;
    long calls;
    struct node *parent, *child, *sibling;
};

static struct node root;
static __thread struct node *current = &root;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static FILE *output;

static void on_entry(jvmtiEnv *jvmti, JNIEnv *jni, jthread thread, jmethodID method) {
    (void)jvmti, (void)jni, (void)thread;
    pthread_mutex_lock(&lock);
    struct node *node = current->child;
    while (node && node->method != method) node = node->sibling;
    if (!node) {
        node = malloc(sizeof *node);
        *node = (struct node){.method = method, .parent = current, .sibling = current->child};
        current->child = node;
    }
    node->calls++;
    current = node;
    pthread_mutex_unlock(&lock);
}

static void on_exit_method(jvmtiEnv *jvmti, JNIEnv *jni, jthread thread, jmethodID method, jboolean threw, jvalue result) {
    (void)jvmti, (void)jni, (void)thread, (void)threw, (void)result;
    if (current->method == method) current = current->parent;
}

static void write_children(jvmtiEnv *jvmti, JNIEnv *jni, const struct node *parent, int depth) {
    for (const struct node *node = parent->child; node; node = node->sibling) {
        char *class_name = "L?;", *name = "?";
        jclass class = NULL;
        jboolean is_native = 0;
        (*jvmti)->GetMethodDeclaringClass(jvmti, node->method, &class);
        (*jvmti)->GetClassSignature(jvmti, class, &class_name, NULL);
        (*jvmti)->GetMethodName(jvmti, node->method, &name, NULL, NULL);
        (*jvmti)->IsMethodNative(jvmti, node->method, &is_native);
        (*jni)->DeleteLocalRef(jni, class);
        fprintf(output, "%d %ld %d %.*s %s\n", depth, node->calls, is_native, (int)strlen(class_name) - 2, class_name + 1, name);
        if (!strstr(class_name, "java/lang/Ascribe")) write_children(jvmti, jni, node, depth + 1);
    }
}

static void on_death(jvmtiEnv *jvmti, JNIEnv *jni) {
    write_children(jvmti, jni, &root, 0);
    fclose(output);
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    (void)reserved;
    jvmtiEnv *jvmti;
    jvmtiCapabilities capabilities = {.can_generate_method_entry_events = 1, .can_generate_method_exit_events = 1};
    jvmtiEventCallbacks callbacks = {.MethodEntry = on_entry, .MethodExit = on_exit_method, .VMDeath = on_death};
    jvmtiEvent events[] = {JVMTI_EVENT_METHOD_ENTRY, JVMTI_EVENT_METHOD_EXIT, JVMTI_EVENT_VM_DEATH};
    if (!(output = fopen(options, "w")) || (*vm)->GetEnv(vm, (void **)&jvmti, JVMTI_VERSION_1_2)) return JNI_ERR;
    (*jvmti)->AddCapabilities(jvmti, &capabilities);
    (*jvmti)->SetEventCallbacks(jvmti, &callbacks, sizeof callbacks);
    for (int i = 0; i < 3; i++) (*jvmti)->SetEventNotificationMode(jvmti, JVMTI_ENABLE, events[i], NULL);
    return JNI_OK;
}
