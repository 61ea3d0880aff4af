// A node of kv, a replicated register and set: `kv INDEX [--NAME=VALUE]...`.
//
// n1 is always the primary. It answers only once every node has synced its whole log, so any
// fault stalls the cluster and none corrupts it. kv.toml lists the switches that break it.
#include "kv.h"

enum { HEARTBEAT = 250, PEER_TIMEOUT = 100, MOST_CONNECTIONS = 256 };

static char **flags;
static int self, file;
static struct message own;

#define bug(name) has_flag(flags, "--bug=" name)

static void report(bool leader, int commit) {
    say("%s of term 1 at commit %d", leader ? "leader" : "follower", commit);
}

static void sync_log(void) {
    if (!has_flag(flags, "--sync=false")) must(fdatasync(file), "sync");
}

static void extend(const int *entries, int count) {
    if (count <= 0) return;
    int *end = memcpy(own.entries + own.count, entries, count * sizeof(int));
    if (bug("garble") && self == NODES) *end += 1000000;
    must(write(file, end, count * sizeof(int)), "write");
    sync_log();
    own.count += count;
}

static void adopt(const struct message *other) {
    extend(other->entries + own.count, other->count - own.count);
}

static void lost_peer(void) {
    if (bug("abort")) {
        say("panic: a peer went away");
        abort();
    }
    if (bug("usurp")) report(true, own.count);
    if (bug("rewind")) report(self == PRIMARY, 0);
}

// Leaves every node with the longest log. A wiped primary gets its own back this way.
static bool replicate(void) {
    int before = own.count;
    for (int backup = PRIMARY + 1; backup <= NODES; backup++) {
        struct message message = own;
        message.kind = COPY;
        if (!ask(backup, &message, PEER_TIMEOUT)) return false;
        adopt(&message);
    }
    if (own.count != before) return replicate();
    report(true, own.count);
    return true;
}

static void hide_last_write(struct message *answer) {
    int at = answer->count - 1;
    while (at >= 0 && answer->entries[at] <= 0) at--;
    if (at >= 0) answer->entries[at] = 0;
}

// `serial` grows with each accepted connection. False ends this one.
static bool serve(int fd, int serial) {
    // Only the primary's newest connection counts: an older one may be from before a wipe.
    static int newest;
    struct message request;
    if (!take(fd, &request)) {
        if (serial == newest) lost_peer();
        return false;
    }
    bool done = true;
    if (request.kind == COPY) {
        if (serial < newest) return false;
        newest = serial;
        adopt(&request);
        report(false, own.count);
    } else if (request.kind != DUMP) {
        // Appending before it has heard from every backup could fork a wiped primary's log.
        done = replicate();
        if (done && request.kind == APPEND) {
            extend(request.entries, 1);
            done = replicate();
        }
    }
    struct message answer = own;
    answer.kind = done ? DONE : UNSURE;
    if (request.kind == READ && bug("stale-read")) hide_last_write(&answer);
    return put(fd, &answer);
}

static void misbehave_at_boot(void) {
    static char block[1 << 20];
    if (bug("dies-at-boot") && self == 2) {
        say("reading the licence");
        say("the licence has expired");
        exit(7);
    }
    if (bug("never-serves") || (bug("stale-lock") && own.count > 0)) pause();
    for (int i = 0; bug("fills-disk") && i < 16; i++)
        must(write(open("/data/junk", O_WRONLY | O_CREAT | O_APPEND, 0600), block, sizeof block),
             "write");
    for (int i = 0; bug("forks") && i < 32; i++)
        if (must(fork(), "fork") == 0) pause();
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    flags = argv;
    self = atoi(argv[1]);
    file = must(open("/data/log", O_RDWR | O_CREAT | O_APPEND, 0600), "open");
    own.count = must(read(file, own.entries, sizeof own.entries), "read") / sizeof(int);
    // The last process may have died between a write and its sync.
    sync_log();
    misbehave_at_boot();

    struct pollfd fds[MOST_CONNECTIONS] = {{.fd = listen_here(), .events = POLLIN}};
    int serials[MOST_CONNECTIONS], count = 1, accepted = 0;
    for (long beat = 0;;) {
        if (millis_until(beat) == 0) {
            if (self == PRIMARY) replicate();
            beat = millis(CLOCK_MONOTONIC) + HEARTBEAT;
        }
        poll(fds, count, millis_until(beat));
        for (int i = count - 1; i > 0; i--) {
            if (!fds[i].revents || serve(fds[i].fd, serials[i])) continue;
            close(fds[i].fd);
            fds[i] = fds[--count];
            serials[i] = serials[count];
        }
        int fd = fds[0].revents && count < MOST_CONNECTIONS ? accept(fds[0].fd, NULL, NULL) : -1;
        if (fd >= 0) {
            serials[count] = ++accepted;
            fds[count++] = (struct pollfd){.fd = fd, .events = POLLIN};
        }
    }
}
