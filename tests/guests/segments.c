// System V shared memory.
#include "guest.h"
#include <sys/shm.h>

static struct shmid_ds about(int id) {
    struct shmid_ds description = {0};
    shmctl(id, IPC_STAT, &description);
    return description;
}

static int recent(time_t then) { return labs(time(NULL) - then) < 30; }

static void keys(void) {
    key_t key = 0x66000000 + getpid();
    SHOW(shmget(key, 4096, 0600));
    SHOW(shmget(key, 0, IPC_CREAT | 0600));
    int id = shmget(key, 5000, IPC_CREAT | IPC_EXCL | 0600);
    SHOW(id >= 0);
    SHOW(shmget(key, 5000, IPC_CREAT | IPC_EXCL | 0600));
    SHOW(shmget(key, 0, 0) == id);
    SHOW(shmget(key, 9000, 0));
    SHOW(about(id).shm_perm.__key == key);
    SHOW(about(id).shm_perm.mode);
    SHOW(about(id).shm_perm.uid == getuid());
    SHOW(about(id).shm_segsz);
    SHOW(about(id).shm_cpid == getpid());
    SHOW(about(id).shm_atime);
    SHOW(recent(about(id).shm_ctime));
    char *bytes = shmat(id, NULL, 0);
    SHOW(recent(about(id).shm_atime));
    SHOW(shmctl(id, IPC_RMID, NULL));
    SHOW(shmget(key, 0, 0));
    SHOW(about(id).shm_nattch);
    SHOW(shmdt(bytes));
    SHOW(shmdt(bytes));
    SHOW(shmat(id, NULL, 0));
}

static void between_processes(void) {
    int id = shmget(IPC_PRIVATE, 4096, 0600);
    struct { sem_t asked, answered; int number; } *shared = shmat(id, NULL, 0);
    sem_init(&shared->asked, 1, 0);
    sem_init(&shared->answered, 1, 0);
    pid_t child = fork();
    if (child == 0) {
        // At another address, so that only the segment can tell the two waiters apart.
        shared = shmat(id, NULL, 0);
        sem_wait(&shared->asked);
        shared->number *= 2;
        sem_post(&shared->answered);
        pause();
    }
    usleep(20000);
    shared->number = 21;
    sem_post(&shared->asked);
    sem_wait(&shared->answered);
    SHOW(shared->number);
    SHOW(about(id).shm_nattch);
    kill(child, SIGKILL);
    SHOW(status_of(child, 0));
    SHOW(shmdt(shared));
    SHOW(about(id).shm_nattch);
    SHOW(recent(about(id).shm_dtime));
    shared = shmat(id, NULL, SHM_RDONLY);
    SHOW(shared->number);
    SHOW(shmctl(id, IPC_RMID, NULL));
}

int main(void) {
    begin();
    RUN(keys);
    RUN(between_processes);
    return done();
}
