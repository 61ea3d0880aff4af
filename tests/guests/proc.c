// What /proc tells of other processes: their age, and who listens on a port.
#include "guest.h"

static long started(pid_t pid) {
    char path[32], text[1024] = {0};
    sprintf(path, "/proc/%d/stat", pid);
    if (read(open(path, O_RDONLY), text, sizeof text - 1) < 0) abort();
    char *field = strrchr(text, ')');
    for (int number = 2; number < 22; number++) field = strchr(field + 1, ' ');
    return atol(field);
}

static void ages(void) {
    usleep(100000);
    pid_t child = fork();
    if (child == 0) pause();
    SHOW(started(child) - started(getpid()) >= 9);
    long booted = 0;
    char line[256];
    for (FILE *file = fopen("/proc/stat", "r"); fgets(line, sizeof line, file);)
        sscanf(line, "btime %ld", &booted);
    SHOW(labs(booted + started(child) / sysconf(_SC_CLK_TCK) - time(NULL)) < 30);
    kill(child, SIGKILL);
}

// The inode of the socket in this state whose own end is at this address.
static long listed(struct sockaddr_in at, unsigned wanted) {
    char line[256];
    unsigned address, port, state;
    long inode;
    for (FILE *file = fopen("/proc/net/tcp", "r"); fgets(line, sizeof line, file);)
        if (sscanf(line, "%*d: %X:%X %*s %X %*s %*s %*s %*d %*d %ld", &address, &port, &state, &inode) == 4)
            if (address == at.sin_addr.s_addr && port == ntohs(at.sin_port) && state == wanted) return inode;
    return 0;
}

static struct sockaddr_in name(int fd) {
    struct sockaddr_in at;
    getsockname(fd, (void *)&at, &(socklen_t){sizeof at});
    return at;
}

static void listeners(void) {
    int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in at = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    SHOW(bind(server, (void *)&at, sizeof at));
    at = name(server);
    SHOW(listed(at, 10));
    SHOW(listen(server, 1));
    SHOW(connect(client, (void *)&at, sizeof at));
    SHOW(listed(name(client), 1) > 0);
    pid_t child = fork();
    if (child == 0) pause();
    close(server);
    char path[64], link[64] = {0}, expected[64];
    sprintf(path, "/proc/%d/fd/%d", child, server);
    sprintf(expected, "socket:[%ld]", listed(at, 10));
    SHOW(listed(at, 10) > 0);
    SHOW(readlink(path, link, sizeof link - 1) > 0 && strcmp(link, expected) == 0);
    kill(child, SIGKILL);
    SHOW(status_of(child, 0));
    SHOW(listed(at, 10));
}

int main(void) {
    begin();
    RUN(ages);
    RUN(listeners);
    return done();
}
