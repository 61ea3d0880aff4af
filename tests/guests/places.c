// A node that is awkward to put breakpoints in. With an argument it is its own client.
#include "guest.h"

#define APART __attribute__((noipa))

static volatile int traps, sink;

APART static void only_in_client(void) { sink++; }
APART static void only_in_child(void) { sink++; }
APART static void in_handler(void) { traps++; }
APART static void while_blocked(void) { sink++; }
APART static void while_ignored(void) { sink++; }

static void on_trap(int signal) { in_handler(); }

// Its constant follows its code, and would decode as a branch.
int from_text(void);
asm(".text\n.type from_text, @function\nfrom_text: mov 1f(%rip), %eax\nret\n"
    "1: .byte 0x74, 0x01, 0x90, 0xc3\n.size from_text, . - from_text");

APART static void own_traps(void) {
    sigset_t trap, now;
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    signal(SIGTRAP, SIG_IGN);
    while_ignored();
    if (signal(SIGTRAP, on_trap) != SIG_IGN) abort();
    sigprocmask(SIG_BLOCK, &trap, NULL);
    while_blocked();
    raise(SIGTRAP);
    sigprocmask(SIG_UNBLOCK, &trap, &now);
    if (!sigismember(&now, SIGTRAP)) abort();
    for (int i = 0; i < 2; i++) asm volatile("int3");
    printf("%d traps, and %x in the text\n", traps, from_text());
}

APART static void choose(int n) {
    switch (n) {
    case 0: sink += 3; break;
    case 1: sink *= 5; break;
    case 2: sink ^= 7; break;
    case 3: sink -= 11; break;
    case 4: sink <<= 2; break;
    case 5: sink |= 64; break;
    }
}

APART static void put(int fd) {
    if (write(fd, "x", 1) != 1) abort();
    sink++;
}

APART static void compact(int fd) {
    // An array of varying size makes the frame depend on `rbp`.
    char note[32 + sink % 2];
    puts(strcpy(note, "compacting"));
    put(fd);
    puts("compacted");
}

APART static void recover(int fd) {
    if (lseek(fd, 0, SEEK_END) > 0) puts("recovering");
    sink++;
}

int main(int argc, char **argv) {
    begin();
    if (argc > 1) {
        only_in_client();
        if (strcmp(getenv("FAULTGATE_PHASE"), "run") != 0) return usleep(200000);
        puts("{\"process\":0,\"type\":\"invoke\",\"f\":\"write\",\"value\":1}");
        puts("{\"process\":0,\"type\":\"ok\",\"f\":\"write\",\"value\":1}");
        return 0;
    }
    own_traps();
    if (fork() == 0) only_in_child(), _exit(0);
    wait(NULL);
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;) putchar(c);
    int fd = open("log", O_WRONLY | O_CREAT, 0600);
    recover(fd);
    for (int n = 1;; n++) {
        choose(n % 6);
        usleep(100000);
        if (n % 8 == 0) compact(fd);
        else put(fd);
    }
}
