// A node that reports a point ten times a second: `reporter INDEX [--NAME=VALUE]...`. Without
// arguments it is the workload. Each of the three nodes handles the report file in another way.
#include "common.h"
#include <sys/file.h>
#include <sys/wait.h>

static const char *path;
static int self, fd;
static FILE *stream;

static void put(int to, const char *text, size_t length) { must(write(to, text, length), "write"); }

static void open_reports(void) {
    path = getenv("ANTITHESIS_SDK_LOCAL_OUTPUT");
    if (self == 2) {
        // As the C++ SDK does, which never flushes.
        stream = fopen(path, "w");
        must(fchmod(fileno(stream), 0644), "fchmod");
        return;
    }
    struct stat status;
    must(stat(path, &status), "stat");
    fd = must(open(path, O_RDWR | O_CREAT, 0644), "open");
    must(ftruncate(fd, 0), "ftruncate");
    must(lseek(fd, 0, SEEK_END), "lseek");
    must(flock(fd, LOCK_EX), "flock");
}

// Opens the file for each line, and lets another process report in the middle of it.
static void append_in_halves(const char *line) {
    char name[99];
    sprintf(name, "%s/sdk.jsonl", getenv("ANTITHESIS_OUTPUT_DIR"));
    int to = must(open(name, O_WRONLY | O_CREAT | O_APPEND, 0644), "open");
    put(to, line, 3);
    if (fork() == 0) {
        dprintf(to, "{\"child\":{}}\n");
        _exit(0);
    }
    wait(NULL);
    put(to, line + 3, strlen(line + 3));
    close(to);
}

static void report(const char *line) {
    if (self == 2) {
        fputs(line, stream);
    } else if (self == 3) {
        append_in_halves(line);
    } else {
        put(fd, line, strlen(line));
        must(fsync(fd), "fsync");
    }
}

static void assertion(const char *type, const char *message, bool hit, bool must_hit, bool holds,
                      const char *end) {
    const char *words[] = {"false", "true"};
    char line[400];
    sprintf(line,
            "{\"antithesis_assert\":{\"assert_type\":\"%s\",\"message\":\"%s\",\"hit\":%s,"
            "\"must_hit\":%s,\"condition\":%s}}%s",
            type, message, words[hit], words[must_hit], words[holds], end);
    report(line);
}

static void flood(void) {
    static char line[1 << 19];
    sprintf(line, "{\"flood\":\"%*s\"}\n", (int)sizeof line - 99, "");
    for (;;) report(line);
}

static int workload(void) {
    if (!in_phase("run")) return 0;
    open_reports();
    report("{\"client began\":{}}\n");
    for (int left = atoi(getenv("FAULTGATE_OPERATIONS")); left > 0; left--) {
        puts("{\"process\":0,\"type\":\"invoke\",\"f\":\"read\",\"value\":null}");
        puts("{\"process\":0,\"type\":\"ok\",\"f\":\"read\",\"value\":null}");
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 2) return workload();
    self = atoi(argv[1]);
    open_reports();
    // The file's size says how far the last process got, and is past a point only once it went on.
    int trail = must(open("/data/trail", O_WRONLY | O_CREAT | O_APPEND, 0600), "trail");
    say("boot trail=%ld", lseek(trail, 0, SEEK_END));
    assertion("sometimes", "the tenth tick", false, true, false, "\n");
    if (has_flag(argv, "--mode=wishful")) assertion("sometimes", "pigs fly", true, true, false, "\n");
    for (int tick = 1;; tick++) {
        usleep(100000);
        say("tick n=%d", tick);
        report("{\"tick\":{}}\n");
        if (write(trail, "x", 1) < 0) say("unwritten n=%d", tick);
        if (tick != 10) continue;
        assertion("sometimes", "the tenth tick", true, true, true, "\n");
        if (self == 1 && has_flag(argv, "--mode=garbled")) report("tick 10\n");
        if (self == 1 && has_flag(argv, "--mode=flood")) flood();
        if (self == 1 && has_flag(argv, "--mode=unfinished")) {
            assertion("always", "lines end", true, false, false, "");
            pause();
        }
        if (self == 2 && has_flag(argv, "--mode=broken")) {
            assertion("always", "index 17 is at 0x7f3a", true, false, false, "\n");
            assertion("reachability", "the log has a hole", true, false, false, "\n");
        }
    }
}
