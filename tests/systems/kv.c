// A node of kv, a replicated register and set: `kv INDEX [--NAME=VALUE]...`.
//
// n1 is always the primary. It answers only once every node has synced its whole log, so any
// fault stalls the cluster and none corrupts it. kv.toml lists the switches that break it.
#include "kv.h"

enum { HEARTBEAT = 250, PEER_TIMEOUT = 100, MOST_CONNECTIONS = 256 };

static char **flags;
static int self, file;
// When it last heard from the primary, and when it is to stop over a disk error that it got past.
static long heard, doomed;
static struct message own;

#define bug(name) has_flag(flags, "--bug=" name)

static void report(bool leader, int commit) {
    say("%s of term 1 at commit %d", leader ? "leader" : "follower", commit);
}

static void sync_log(void) {
    if (!has_flag(flags, "--sync=false")) must(fdatasync(file), "sync");
}

static void hurry_helper(void) {
    int helper = must(fork(), "fork");
    if (helper == 0) _exit(creat("/data/helper", 0600) < 0);
    poll(NULL, 0, 1);
    if (waitpid(helper, NULL, WNOHANG) == 0) say("panic: the helper is late"), abort();
}

static void extend(const int *entries, int count) {
    if (count <= 0) return;
    int *end = memcpy(own.entries + own.count, entries, count * sizeof(int));
    if (bug("garble") && self == NODES) *end += 1000000;
    bool stalls = bug("late-exit") || bug("late-segfault");
    while (write(file, end, count * sizeof(int)) < 0) {
        if (bug("segfault-on-error")) raise(SIGSEGV);
        if (bug("caught-segfault")) say("panic: nil pointer\n[signal SIGSEGV]"), exit(2);
        if (!stalls) must(-1, "write");
        poll(NULL, 0, 50);
        doomed = millis(CLOCK_MONOTONIC) + (bug("late-exit") ? 2200 : 100);
    }
    if (bug("hasty")) hurry_helper();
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
    if (bug("gives-up")) say("giving up"), exit(1);
    if (bug("gives-up-badly")) say("giving up"), raise(SIGSEGV);
    if (bug("worker-segfault") && fork() == 0) raise(SIGSEGV);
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
        heard = millis(CLOCK_MONOTONIC);
        adopt(&request);
        report(false, own.count);
    } else if (request.kind != DUMP) {
        // Appending before it has heard from every backup could fork a wiped primary's log.
        done = replicate();
        if (done && request.kind == APPEND && !(bug("drops-adds") && request.entries[0] < 0)) {
            extend(request.entries, 1);
            done = replicate();
        }
    }
    struct message answer = own;
    if (request.kind == DUMP && self != PRIMARY && bug("forwards")) {
        answer.kind = DUMP;
        done = ask(PRIMARY, &answer, PEER_TIMEOUT);
    }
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
    if (bug("empty-identity")) {
        int fresh = open("/data/id", O_WRONLY | O_CREAT | O_EXCL, 0600);
        for (int i = 0; fresh >= 0 && i < 8; i++) must(write(fresh, "1", 1), "write");
        if (fresh >= 0) must(fsync(fresh), "sync");
        if (read(open("/data/id", O_RDONLY), block, 8) < 8) say("the identity is cut short"), exit(1);
    }
    if (bug("exits-or-hangs") && own.count > 0) self == PRIMARY ? exit(1) : (void)pause();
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
            else if (bug("usurp-late") && heard && millis_until(heard + 10000) == 0) report(true, 0);
            if (doomed && millis_until(doomed) == 0) bug("late-exit") ? exit(1) : raise(SIGSEGV);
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
        if (fd < 0 && fds[0].revents && bug("deaf")) fds[0].fd = -1;
        if (fd < 0 && fds[0].revents && bug("mute-exit")) exit(1);
        if (fd < 0 && fds[0].revents && bug("plain-exit")) perror("accept"), exit(1);
        if (fd >= 0) {
            serials[count] = ++accepted;
            fds[count++] = (struct pollfd){.fd = fd, .events = POLLIN};
        }
    }
}
