// A server that keeps a vendor's library mapped, and publishes its pid and the vendor's version.
// Usage: server LIBRARY VERSION STATE_DIRECTORY. It detaches once it is ready, and exits on SIGTERM or when
// STATE_DIRECTORY is removed.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>

int main(int, char** arguments) {
    if (mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, open(arguments[1], O_RDONLY), 0) == MAP_FAILED ||
        chdir(arguments[3]) != 0) {
        return 1;
    }
    if (const pid_t pid = fork()) {
        FILE* state_file = fopen("server", "w");
        return pid < 0 || fprintf(state_file, "%d %s\n", pid, arguments[2]) < 0 || fclose(state_file) != 0;
    }
    setsid();
    while (access(arguments[3], F_OK) == 0) {
        usleep(200000);
    }
}
