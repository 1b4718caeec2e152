/* The program keeps its signals, timers, masks, signal stack, blocking calls and children to
 * itself. */
#include "hazard.h"
#include <poll.h>
#include <sys/time.h>

static volatile int profiling_signals;

static void count(int signal) { profiling_signals += signal == SIGPROF; }

static void *with_all_blocked(void *unused) {
    sigset_t all, seen;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    spin();
    pthread_sigmask(SIG_SETMASK, NULL, &seen);
    printf("blocked: %lx\n", seen.__val[0]);
    sigpending(&seen);
    printf("pending: %lx\n", seen.__val[0]);
    return unused;
}

static void *wait_for_cancel(void *unused) {
    for (;;) pause();
    return unused;
}

int main(void) {
    pid_t child = wait(NULL);
    printf("wait: %d, errno %d\n", child, errno);
    for (int signal = 1; signal <= SIGRTMAX; signal++) {
        struct sigaction action;
        if (sigaction(signal, NULL, &action) == 0 && action.sa_handler != SIG_DFL)
            printf("signal %d is taken\n", signal);
    }

    static char small[4096];
    stack_t seen;
    stack_t own = {.ss_sp = small, .ss_size = sizeof small};
    sigaltstack(&own, &seen);
    printf("signal stack: %p %d\n", seen.ss_sp, seen.ss_flags);
    spin();
    sigaltstack(NULL, &seen);
    printf("signal stack: %d %zu %d\n", seen.ss_sp == small, seen.ss_size, seen.ss_flags);

    pthread_t thread;
    start(&thread, 1, with_all_blocked);
    pthread_join(thread, NULL);
    /* With several threads, glibc does both of these by signal. */
    start(&thread, 1, wait_for_cancel);
    printf("setgid: %d\n", setgid(getgid()));
    pthread_cancel(thread);
    pthread_join(thread, NULL);

    int interrupted = 0;
    for (int i = 0; i < 300; i++) {
        for (volatile int j = 0; j < 100000; j++) {
        }
        interrupted += usleep(10) != 0 || poll(NULL, 0, i % 50 == 0) != 0;
    }

    signal(SIGPROF, count);
    struct itimerval once = {.it_value.tv_usec = 5000};
    setitimer(ITIMER_PROF, &once, NULL);
    spin();

    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    kill(getpid(), SIGTERM);
    int taken;
    sigwait(&term, &taken);
    printf("interrupted %d, SIGPROF %d, took %d\n", interrupted, profiling_signals, taken);
    mark();
}
