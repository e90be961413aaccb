// embed LIBJVM CLASSPATH CLASS: creates a JVM and runs the class's main method.
// With LINKED it is linked to libjvm. A fourth argument names a library whose `run` does the work.
#include <dlfcn.h>
#include <jni.h>
#include <stdio.h>

int run(char **arguments) {
#ifdef LINKED
    jint (*create)(JavaVM **, void **, void *) = JNI_CreateJavaVM;
#else
    if (dlsym(RTLD_DEFAULT, "JNI_CreateJavaVM")) return 3;
    jint (*create)(JavaVM **, void **, void *) = dlsym(dlopen(arguments[1], RTLD_NOW), "JNI_CreateJavaVM");
#endif
    char class_path[4096];
    snprintf(class_path, sizeof class_path, "-Djava.class.path=%s", arguments[2]);
    JavaVMOption option = {class_path, NULL};
    JavaVMInitArgs settings = {JNI_VERSION_1_8, 1, &option, JNI_FALSE};
    JavaVM *vm;
    JNIEnv *jni;
    if (create(&vm, (void **)&jni, &settings) != JNI_OK) return 1;
    jclass class = (*jni)->FindClass(jni, arguments[3]);
    (*jni)->CallStaticVoidMethod(jni, class, (*jni)->GetStaticMethodID(jni, class, "main", "([Ljava/lang/String;)V"), NULL);
    return (*vm)->DestroyJavaVM(vm);
}

int main(int count, char **arguments) {
    int (*plugin)(char **) = count > 4 ? dlsym(dlopen(arguments[4], RTLD_NOW | RTLD_LOCAL), "run") : run;
    return plugin(arguments);
}
