/* Every kind of mapping, each with a size of its own, and a forked child that uses what it
 * inherits. */
#include "common.h"
#include <fcntl.h>
#include <sys/shm.h>
#include <sys/wait.h>

#define PAGES(count) ((count)*4096ul)
#define ANONYMOUS PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0

SEPARATE static char *trimmed(void) {
    return filled(mmap(NULL, PAGES(101), ANONYMOUS), PAGES(101));
}
SEPARATE static char *regrown(void) { return filled(mmap64(NULL, PAGES(102), ANONYMOUS), 1); }
SEPARATE static long *inherited(void) { return filled(malloc(8 * MIB), 8 * MIB); }

static void *work(void *unused) {
    long on_stack[1 << 14];
    pthread_setname_np(pthread_self(), "stack-user");
    read_at_random(filled(on_stack, sizeof on_stack), 1 << 14, 0.2);
    read_at_random((long *)stdin, 16, 0.1);
    return unused;
}

int main(void) {
    munmap(trimmed() + PAGES(10), PAGES(30));
    char *moved = mremap(regrown(), PAGES(102), PAGES(1000), MREMAP_MAYMOVE);
    if (mremap(moved, PAGES(1000), 1ul << 60, 0) != MAP_FAILED) return 1;
    int segment = shmget(IPC_PRIVATE, PAGES(103), 0600);
    void *shared = shmat(segment, NULL, 0);
    shmctl(segment, IPC_RMID, NULL);
    shmdt(shared);
    char *old_break = sbrk(PAGES(104));
    if (brk(old_break + PAGES(100)) != 0) return 1;
    int file = open("mapped.dat", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, PAGES(128)) != 0) return 1;
    read_at_random(mmap(NULL, PAGES(128), PROT_READ, MAP_SHARED, file, 0), PAGES(128) / 8, 0.1);

    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    long *block = inherited();
    if (fork() == 0) {
        read_at_random(block, MIB, 0.3);
        return 0;
    }
    free(block);
    wait(NULL);
}
