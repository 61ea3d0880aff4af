// hoarder MODE PROGRAM...: runs the program beside processes that hold every sort of state which the
// real kernel keeps for a guest. They keep printing that state and changing it, so a snapshot that
// loses any of it, or that an earlier run has changed, gives another log.
//
// In every mode but `plain`, a snapshot cannot be taken or cannot be used.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE 4096
#define BULK (4 << 20)
#define RW (PROT_READ | PROT_WRITE)

static int files[7], listing, tasks, program, segment, watcher;
static unsigned *memory[7], *wiped, *library, *semaphore;

static unsigned draw(void) {
    unsigned value = 0;
    return getrandom(&value, sizeof value, 0) > 0 ? value : 0;
}

// Maps the second page of a file that is then closed and removed.
static unsigned *map_removed(const char *path, int access, int sharing) {
    int fd = open(path, O_RDWR | O_CREAT, 0700);
    unsigned value = draw();
    if (pwrite(fd, &value, 4, PAGE) < 0) abort();
    unsigned *mapped = mmap(NULL, PAGE, access, sharing, fd, PAGE);
    close(fd), unlink(path);
    return mapped;
}

static void say_stack(int signal) { printf("handler at %p\n", (void *)&signal); }

static void *thread(void *unused) {
    static char other[1 << 16];
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    sigaltstack(&(stack_t){.ss_sp = other, .ss_size = sizeof other}, NULL);
    prctl(PR_SET_NAME, "keeper");
    fesetround(FE_UPWARD);
    for (volatile double third = 1;; usleep(400000)) {
        char name[16] = "";
        raise(SIGUSR1);
        pthread_sigmask(SIG_BLOCK, NULL, &set);
        prctl(PR_GET_NAME, name);
        printf("%s %d blocks %d, %a\n", name, gettid(), sigismember(&set, SIGUSR2), third / 3);
    }
    return unused;
}

// It sleeps on a futex in a mapped file, which another process wakes.
static void wait_in_file(pthread_barrier_t *barrier) {
    for (;;) {
        pthread_barrier_wait(barrier);
        printf("woken at %ld\n", lseek(files[0], 1, SEEK_CUR));
    }
}

static void look_from_a_child(void) {
    if (fork() == 0) {
        struct flock lock = {.l_type = F_WRLCK}, own = {.l_type = F_WRLCK};
        int again = open("/data/a/b/kept", O_RDWR);
        fcntl(again, F_GETLK, &lock);
        fcntl(open("/data/sparse", O_RDWR), F_OFD_GETLK, &own);
        printf("%d sees locks %d at %ld by %d, %d, %d; %u\n", getpid(), lock.l_type, lock.l_start,
               lock.l_pid, own.l_type, flock(again, LOCK_EX | LOCK_NB), *wiped);
        _exit(0);
    }
    wait(NULL);
}

static void print_state(void) {
    char text[4096] = "", path[32];
    struct stat found;
    struct shmid_ds shared;
    for (int i = 0; i < 7; i++) {
        unsigned value = 0, next = draw();
        snprintf(path, sizeof path, "/proc/self/fd/%d", files[i]);
        int len = readlink(path, text, sizeof text), got = pread(files[i], &value, 4, 8);
        fstat(files[i], &found);
        printf("%.*s: %lu %lu %o %ld, %x %d at %ld, hole %ld: %d %x; %x\n", len, text, found.st_ino,
               found.st_nlink, found.st_mode, found.st_size, fcntl(files[i], F_GETFL),
               fcntl(files[i], F_GETFD), lseek(files[i], next % 5, SEEK_CUR),
               i == 1 ? lseek(files[i], PAGE, SEEK_DATA) : 0, got, value, *memory[i]);
        *memory[i] += next + (pwrite(files[i], &next, 4, 8) < 0);
    }
    printf("removed: %x %x\n", *library, *semaphore += draw());
    munmap(map_removed("/tmp/passing", RW, MAP_SHARED), PAGE);
    shmctl(segment, IPC_STAT, &shared);
    printf("segment %d of %d, %lu; program at %ld; in %s\n", segment, shared.shm_cpid,
           shared.shm_nattch, lseek(program, draw() % 9, SEEK_CUR), getcwd(text, sizeof text));
    for (int i = 0; i < 2; i++) {
        int fd = i ? tasks : listing, len = getdents64(fd, text, 32);
        printf("entry %s\n", len > 0 ? ((struct dirent64 *)text)->d_name : "none");
        if (len <= 0) lseek(fd, 0, SEEK_SET);
    }
    int maps = open("/proc/self/maps", O_RDONLY), len = read(maps, text, sizeof text);
    printf("%.*s", len, text);
    close(maps);
    snprintf(path, sizeof path, "made-%u", draw() % 3);
    if (mkdir(path, 0750)) rmdir(path);
    printf("%zd bytes of events\n", read(watcher, text, sizeof text));
    len = readlink("/data/link", text, sizeof text);
    printf("%d %lu; link to %.*s\n", stat(path, &found), found.st_ino, len, text);
}

static void hoard(const char *mode) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = say_stack, .sa_flags = SA_ONSTACK}, NULL);
    // The inner directory is the older one.
    mkdir("/data/b", 0755), mkdir("/data/a", 0700), rename("/data/b", "/data/a/b");
    int unchecked = chdir("/data/a") + symlink("a/b", "/data/link") + mkfifo("/tmp/pipe", 0600);
    files[0] = open("b/kept", O_RDWR | O_CREAT | O_NOFOLLOW, 0640);
    files[1] = open("/data/sparse", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    files[2] = open("/data/removed", O_RDWR | O_CREAT | O_APPEND, 0600);
    files[3] = open("/tmp", O_RDWR | O_TMPFILE, 0600);
    files[4] = memfd_create("hoard", MFD_ALLOW_SEALING);
    files[5] = open("/dev/shm/shared", O_RDWR | O_CREAT, 0600);
    mkdir("/data/old", 0700), mkdir("/data/old/inner", 0700);
    files[6] = open("/data/old/inner/orphan", O_RDWR | O_CREAT, 0600);
    unlink("/data/old/inner/orphan"), rmdir("/data/old/inner"), rmdir("/data/old");
    unchecked += symlink("/", "/data/old");
    for (int i = 0; i < 7; i++) unchecked += ftruncate(files[i], PAGE);
    unchecked += pwrite(files[1], "x", 1, 1 << 20) + link("b/kept", "/data/twin");
    unlink("/data/removed"), close(creat("/data/removed", 0600));
    listing = open("/data", O_RDONLY), tasks = open("/proc/self/task", O_RDONLY);
    watcher = inotify_init1(IN_NONBLOCK);
    inotify_add_watch(watcher, "/data/a", IN_CREATE | IN_DELETE);
    program = open("/app/hoarder", O_RDONLY);
    fcntl(files[0], F_SETLK, &(struct flock){.l_type = F_RDLCK, .l_start = 3, .l_len = 4});
    fcntl(files[1], F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
    flock(files[0], LOCK_SH);

    segment = shmget(IPC_PRIVATE, 100, 0600);
    memory[0] = mmap(NULL, PAGE, RW, MAP_SHARED, files[0], 0);
    memory[1] = mmap(NULL, 8 * PAGE, RW, MAP_PRIVATE, files[1], 0);
    memory[2] = mmap(NULL, PAGE, RW, MAP_SHARED, files[2], 0);
    memory[3] = mmap(NULL, 3 * PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0) + PAGE;
    memory[4] = mmap(NULL, PAGE, RW, MAP_SHARED, files[4], 0);
    memory[5] = shmat(segment, NULL, 0);
    memory[6] = mmap(NULL, PAGE, RW, MAP_SHARED, files[6], 0);
    *memory[1] = 5;
    library = map_removed("/tmp/library", PROT_READ | PROT_EXEC, MAP_PRIVATE);
    semaphore = map_removed("/dev/shm/semaphore", RW, MAP_SHARED);
    shmctl(segment, IPC_RMID, NULL);
    pthread_barrier_t *barrier = mmap(NULL, PAGE, RW, MAP_SHARED, files[5], 0) + 64;
    pthread_barrierattr_t between;
    pthread_barrierattr_init(&between);
    pthread_barrierattr_setpshared(&between, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(barrier, &between, 2);
    if (fork() == 0) wait_in_file(barrier);

    wiped = memset(mmap(NULL, BULK, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, BULK);
    madvise(wiped, PAGE, MADV_WIPEONFORK);
    pthread_create(&(pthread_t){0}, NULL, thread, NULL);
    if (!strcmp(mode, "homeless")) unchecked += mkdir("gone", 0700) + chdir("gone") + rmdir("../gone");
    if (!strcmp(mode, "nameless")) unchecked += open("/data/a", O_RDWR | O_TMPFILE, 0600);
    if (!strcmp(mode, "link")) {
        // Restored carelessly, this descriptor would lead to the supervisor's root.
        unchecked += symlink("/", "/data/out") + open("/data/out", O_PATH | O_NOFOLLOW);
        unchecked += link("/data/out", "/data/other") + unlink("/data/out");
    } else if (!strcmp(mode, "locks")) {
        int fd = open("/data/mapped", O_RDWR | O_CREAT, 0600);
        mmap(NULL, PAGE, RW, MAP_SHARED, fd, 0), flock(fd, LOCK_EX), close(fd);
    } else if (!strcmp(mode, "huge")) {
        mmap(NULL, 300 << 20, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    }
    char *split = memset(mmap(NULL, 2 * PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 2 * PAGE);
    mprotect(split, PAGE, PROT_READ);
    for (int round = 0;; round++, usleep(500000)) {
        print_state();
        printf("%u\n", *wiped);
        look_from_a_child();
        pthread_barrier_wait(barrier);
        if (round == 3 && !strcmp(mode, "seals")) fcntl(files[4], F_ADD_SEALS, F_SEAL_SHRINK);
        if (round == 3 && !strcmp(mode, "splits")) {
            mprotect(split, PAGE, RW);
            printf("%p\n", mremap(split, 2 * PAGE, 4 * PAGE, MREMAP_MAYMOVE));
        }
        // An earlier run must not have left this lock behind.
        struct flock lock = {.l_type = F_WRLCK};
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", files[4]);
        int other = open(path, O_RDONLY);
        printf("%d %d\n", fcntl(other, F_OFD_GETLK, &lock), lock.l_type), close(other);
        if (round == 5) fcntl(files[4], F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK});
    }
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    if (strcmp(argv[1], "none") && fork() == 0) hoard(argv[1]);
    // The snapshot at the boot has to find all of it in place.
    usleep(50000);
    return execvp(argv[2], argv + 2);
}
