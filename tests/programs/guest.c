/* The first process of a virtual machine: runs each line of /commands, and switches the machine off. */
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

int main(void) {
    const char *file_systems[][2] = {{"/proc", "proc"}, {"/sys", "sysfs"}, {"/dev", "devtmpfs"}};
    for (int i = 0; i < 3; i++) {
        mkdir(file_systems[i][0], 0755);
        mount("none", file_systems[i][0], file_systems[i][1], 0, NULL);
    }
    FILE *commands = fopen("/commands", "r");
    for (char line[1024]; commands && fgets(line, sizeof line, commands); wait(NULL)) {
        char *words[64] = {strtok(line, " \n")};
        for (int i = 1; i < 63 && words[i - 1]; i++) words[i] = strtok(NULL, " \n");
        if (fork() == 0) {
            execv(words[0], words);
            _exit(127);
        }
    }
    tcdrain(STDOUT_FILENO);
    return reboot(RB_POWER_OFF);
}
