// n1 and a client send numbered messages to n2, which logs what it reads.
#include "common.h"

enum { BULK = 3 << 20, CLIENTS_FIRST = 100000 };

static bool prefixed, bulky;
static char buffer[BULK + 256];

// A line, after a length if `prefixed`. Every third number is a vote.
static int put(char *out, int number, int padding) {
    char *text = out + (prefixed ? 4 : 0);
    int len = sprintf(text, "%s %d term=9 ", number % 3 == 2 ? "vote" : "note", number);
    memset(text + len, '.', padding);
    len += padding;
    text[len++] = '\n';
    if (prefixed) memcpy(out, &(uint32_t){htonl(len)}, 4);
    return text + len - out;
}

static bool send_all(int fd, const char *bytes, int len) {
    for (int sent; len > 0; bytes += sent, len -= sent) {
        poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        if ((sent = send(fd, bytes, len, MSG_NOSIGNAL)) < 0) return false;
    }
    return true;
}

// One write holds two messages and the start of a third, whose rest follows later.
static void speak(int number, int last) {
    for (int fd = dial(2); number < last; number += 3, usleep(45000)) {
        int len = put(buffer, number, 0);
        len += put(buffer + len, number + 1, 0);
        int first = len + 6;
        len += put(buffer + len, number + 2, bulky && number % 60 == 31 ? BULK : 0);
        if (send_all(fd, buffer, first) && !usleep(5000) && send_all(fd, buffer + first, len - first)) continue;
        close(fd);
        fd = dial(2);
    }
}

static void hear(FILE *in) {
    char *line = NULL, kind[5];
    size_t size;
    uint32_t said = 0;
    while (!prefixed || fread(&said, 4, 1, in) == 1) {
        int len = getline(&line, &size, in), number, term;
        if (len < 0) break;
        if (line[len - 1] != '\n') say("torn");
        else if (sscanf(line, "%4s %d term=%d", kind, &number, &term) != 3) say("garbled");
        else if (prefixed && len != (int)ntohl(said)) say("garbled");
        else say("got %d %d", number, term);
    }
    say("closed");
}

int main(int argc, char **argv) {
    prefixed = has_flag(argv, "prefixed");
    bulky = has_flag(argv, "bulky");
    if (has_flag(argv, "client")) {
        if (!in_phase("run")) return 0;
        puts("{\"process\":0,\"type\":\"invoke\",\"f\":\"read\",\"key\":\"x\",\"value\":null}");
        puts("{\"process\":0,\"type\":\"ok\",\"f\":\"read\",\"key\":\"x\",\"value\":null}");
        speak(CLIENTS_FIRST, CLIENTS_FIRST + 90);
        return 0;
    }
    if (has_flag(argv, "n1")) {
        usleep(150000);
        speak(1, CLIENTS_FIRST);
    }
    for (int listener = listen_here();;) {
        int fd = accept(listener, NULL, NULL);
        if (fd >= 0 && fork() == 0) {
            hear(fdopen(fd, "r"));
            return 0;
        }
        close(fd);
    }
}
