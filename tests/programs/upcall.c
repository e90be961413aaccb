#include <jni.h>

static volatile long sink;

JNIEXPORT __attribute__((noipa)) void call_back(JNIEnv *env, jclass class) {
    for (int i = 0; i < 200000; i++) sink += i;
    (*env)->CallStaticVoidMethod(env, class, (*env)->GetStaticMethodID(env, class, "up", "()V"));
    sink++;
}

JNIEXPORT void JNICALL Java_Upcall_down(JNIEnv *env, jclass class) {
    call_back(env, class);
    sink++;
}
