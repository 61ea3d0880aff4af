// A node that logs what it feels, so that a test can see a fault from the inside:
// `gauge INDEX [--NAME=VALUE]...`. Without arguments it is the workload.
//
// Ten times a second it reads its clocks, sends the tick's number to each peer and uses its disk.
// Each log line is a word and then NAME=VALUE fields.
#include "common.h"
#include <dirent.h>
#include <ftw.h>

enum { TICK = 100, SECTOR = 512, SECTORS = 32, MOST_CONNECTIONS = 64, NEARBY_PIDS = 100 };

struct beat {
    int from, tick;
};

static int self, loose, kept, block;

static const char *outcome(long result) { return result < 0 ? strerrorname_np(errno) : "ok"; }

static int open_data(const char *path) { return must(open(path, O_RDWR | O_CREAT, 0600), path); }

static void boot(bool wiped) {
    loose = open_data("/data/loose");
    kept = open_data("/data/kept.wal");
    block = open_data("/data/block");
    char sectors[SECTORS][SECTOR] = {0};
    must(read(block, sectors, sizeof sectors), "read");
    int unlike_first = 0, mixed = 0;
    for (int i = 0; i < SECTORS; i++) {
        unlike_first += sectors[i][0] != sectors[0][0];
        mixed += memcmp(sectors[i], sectors[i] + 1, SECTOR - 1) != 0;
    }
    say("boot pid=%d wiped=%d loose=%ld kept=%ld unlike_first=%d mixed=%d", getpid(), wiped,
        lseek(loose, 0, SEEK_END), lseek(kept, 0, SEEK_END), unlike_first, mixed);
    say("role is=%s", self == 2 ? "leader" : "follower");
}

// `loose` and `kept.wal` grow by a byte, and `block` is overwritten. `loose` is never synced.
static void use_disk(int tick) {
    char sectors[SECTORS * SECTOR];
    memset(sectors, tick, sizeof sectors);
    const char *unsynced = outcome(write(loose, "x", 1)), *append = outcome(write(kept, "x", 1));
    long before = millis(CLOCK_MONOTONIC);
    const char *sync = outcome(fsync(kept));
    long took = millis(CLOCK_MONOTONIC) - before;
    const char *overwrite = outcome(pwrite(block, sectors, sizeof sectors, 0));
    fsync(block);
    say("disk loose=%s append=%s sync=%s took=%ld overwrite=%s", unsynced, append, sync, took,
        overwrite);
}

static void send_beats(int tick) {
    static int links[NODES + 1];
    for (int peer = 1; peer <= NODES; peer++) {
        if (peer == self) continue;
        if (!links[peer]) links[peer] = dial(peer);
        struct beat beat = {self, tick};
        if (send(links[peer], &beat, sizeof beat, MSG_NOSIGNAL) >= 0 || errno == EAGAIN) continue;
        say("unsent to=%d why=%s", peer, strerrorname_np(errno));
        close(links[peer]);
        links[peer] = 0;
    }
}

static bool receive(int fd, int *from) {
    struct beat beat;
    long got = recv(fd, &beat, sizeof beat, MSG_WAITALL);
    if (got == sizeof beat) say("got from=%d tick=%d", *from = beat.from, beat.tick);
    else say("closed from=%d why=%s", *from, got < 0 ? strerrorname_np(errno) : "FIN");
    return got == sizeof beat;
}

static int visit(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type;
    if (strncmp(path + place->base, "mark-", 5) == 0) say("file path=%s", path);
    return strcmp(path, "/proc") == 0 ? FTW_SKIP_SUBTREE : FTW_CONTINUE;
}

static void leave_marks(void) {
    char path[32];
    sprintf(path, "/data/mark-%d", self);
    close(open_data(path));
    sprintf(path, "/tmp/mark-%d", self);
    close(open_data(path));
}

static void look_around(void) {
    must(nftw("/", visit, 16, FTW_PHYS | FTW_ACTIONRETVAL), "nftw");
    DIR *proc = opendir("/proc");
    for (struct dirent *entry; (entry = readdir(proc));)
        if (atoi(entry->d_name)) say("listed pid=%s", entry->d_name);
    closedir(proc);
    int own = getpid();
    for (int pid = own > NEARBY_PIDS ? own - NEARBY_PIDS : 2; pid < own + NEARBY_PIDS; pid++) {
        char path[32];
        if (kill(pid, 0) == 0 || errno != ESRCH) say("signalled pid=%d", pid);
        sprintf(path, "/proc/%d/cmdline", pid);
        if (close(open(path, O_RDONLY)) == 0) say("opened pid=%d", pid);
        sprintf(path, "/proc/%d/root/data/kept.wal", pid);
        if (pid != own && close(open(path, O_RDONLY)) == 0) say("file path=%s", path);
    }
}

static bool stubborn;

static void terminated(int signal) {
    (void)signal;
    if (write(2, "sigterm\n", 8) < 0 || !stubborn) _exit(0);
}

// The history is of no interest here, but a scenario with no operation is inconclusive.
static int workload(void) {
    if (!in_phase("run")) return 0;
    say("begin");
    puts("{\"process\":0,\"type\":\"invoke\",\"f\":\"read\",\"key\":\"x\",\"value\":null}");
    puts("{\"process\":0,\"type\":\"ok\",\"f\":\"read\",\"key\":\"x\",\"value\":null}");
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 2) return workload();
    self = atoi(argv[1]);
    stubborn = has_flag(argv, "--mode=stubborn");
    bool curious = has_flag(argv, "--mode=curious");
    signal(SIGTERM, terminated);
    boot(has_flag(argv, "--wiped"));
    if (curious) leave_marks();

    struct pollfd fds[MOST_CONNECTIONS] = {{.fd = listen_here(), .events = POLLIN}};
    int senders[MOST_CONNECTIONS], count = 1;
    for (int tick = 1;; tick++) {
        long next = millis(CLOCK_MONOTONIC) + TICK;
        say("tick n=%d monotonic=%ld wall=%ld", tick, next - TICK, millis(CLOCK_REALTIME));
        send_beats(tick);
        use_disk(tick);
        if (curious && tick == 10) look_around();
        for (int ready; (ready = poll(fds, count, millis_until(next))) != 0;) {
            if (ready < 0) continue;
            for (int i = count - 1; i > 0; i--) {
                if (!fds[i].revents || receive(fds[i].fd, &senders[i])) continue;
                close(fds[i].fd);
                fds[i] = fds[--count];
                senders[i] = senders[count];
            }
            if (fds[0].revents && count < MOST_CONNECTIONS) {
                senders[count] = 0;
                int fd = must(accept(fds[0].fd, NULL, NULL), "accept");
                fds[count++] = (struct pollfd){.fd = fd, .events = POLLIN};
            }
        }
    }
}
