/* Preloaded by clock.py: adds TEST_CLOCK_SHIFT seconds to the wall clock, and TEST_UPTIME_SHIFT to the time since
   the boot. The other clocks stay as they are. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define BILLION 1000000000LL

static long long shift, uptime_shift;

__attribute__((constructor)) static void read_shift(void) {
    const char *text = getenv("TEST_CLOCK_SHIFT");
    shift = text ? (long long)(strtod(text, NULL) * BILLION) : 0;
    text = getenv("TEST_UPTIME_SHIFT");
    uptime_shift = text ? (long long)(strtod(text, NULL) * BILLION) : 0;
}

/* TEST_CLOCK_STEP_FILE holds further seconds, in eight bytes. A change to it steps the clock of a running program. */
static const volatile long long no_step, *step = &no_step;

__attribute__((constructor)) static void map_step(void) {
    const char *path = getenv("TEST_CLOCK_STEP_FILE");
    if (!path) return;
    int file = open(path, O_RDONLY);
    step = mmap(NULL, sizeof *step, PROT_READ, MAP_SHARED, file, 0);
    close(file);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = syscall(SYS_clock_gettime, clock, now);
    if (result == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_BOOTTIME)) {
        long long nanoseconds = now->tv_sec * BILLION + now->tv_nsec + (clock == CLOCK_BOOTTIME ? uptime_shift : shift);
        now->tv_sec = nanoseconds / BILLION + (clock == CLOCK_BOOTTIME ? 0 : *step);
        now->tv_nsec = nanoseconds % BILLION;
    }
    return result;
}

int gettimeofday(struct timeval *now, void *zone) {
    struct timespec precise;
    clock_gettime(CLOCK_REALTIME, &precise);
    TIMESPEC_TO_TIMEVAL(now, &precise);
    return 0;
}

time_t time(time_t *copy) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (copy) *copy = now.tv_sec;
    return now.tv_sec;
}

/* Portable builds of Python time their waits by the wall clock, so the kernel must get the deadline unshifted. */
int sem_timedwait(sem_t *semaphore, const struct timespec *deadline) {
    int (*real)(sem_t *, const struct timespec *) = dlsym(RTLD_NEXT, "sem_timedwait");
    long long nanoseconds = deadline->tv_sec * BILLION + deadline->tv_nsec - shift;
    return real(semaphore, &(struct timespec){nanoseconds / BILLION - *step, nanoseconds % BILLION});
}
