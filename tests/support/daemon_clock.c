/* Preloaded into the cron daemon by realcron.py.
 *
 * The daemon's time passes only while it sleeps, so it never misses a minute however busy the machine is.
 * A child keeps the time of its fork, which makes the log's stamps exact.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FOLDER "/run/realcron/"

/* Shared with the test, which declares the same fields. */
static volatile struct { int64_t now, limit, held_at, speed, patient, fake_job_time; } *shared;
static pid_t daemon_pid;
static time_t own_time;

__attribute__((constructor)) static void attach(void) {
    int file = open(FOLDER "clock", O_RDWR);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    daemon_pid = getpid();
    own_time = shared->now;
    unsetenv("LD_PRELOAD");
}

time_t time(time_t *copy) {
    if (copy) *copy = own_time;
    return own_time;
}

static void nap(double seconds) {
    struct timespec left = {seconds, (seconds - (long)seconds) * 1e9};
    while (nanosleep(&left, &left) != 0) continue;
}

static int64_t least(int64_t one, int64_t other) { return one < other ? one : other; }

unsigned sleep(unsigned seconds) {
    if (getpid() != daemon_pid) {
        nap(seconds);
        return 0;
    }
    while (shared->patient && (wait(NULL) > 0 || errno == EINTR)) continue;
    while (seconds > 0) {
        int64_t limit = shared->limit;
        int64_t step = least(least(seconds, limit - shared->now), shared->speed / 20 + 1);
        if (step <= 0) {
            shared->held_at = limit;
            nap(0.005);
            continue;
        }
        nap((double)step / shared->speed);
        shared->now += step;
        seconds -= step;
    }
    own_time = shared->now;
    return 0;
}

/* The daemon starts each job as: execle(shell, shell, "-c", command, NULL, environment). */
int execle(const char *path, const char *first, ...) {
    char *arguments[8] = {(char *)first}, *environment[1024] = {0};
    va_list rest;
    va_start(rest, first);
    for (int n = 1; (arguments[n] = va_arg(rest, char *)); n++) continue;
    char **given = va_arg(rest, char **);
    va_end(rest);
    if (!shared->fake_job_time) return execve(path, arguments, given);

    struct timeval real;
    gettimeofday(&real, NULL);
    asprintf(&environment[0], "TEST_CLOCK_SHIFT=%f", own_time - real.tv_sec - real.tv_usec / 1e6);
    environment[1] = "LD_PRELOAD=" FOLDER "shifted_clock.so";
    for (int n = 0; given[n] && n < 1020; n++) environment[n + 2] = given[n];
    return execve(path, arguments, environment);
}

static void record(const char *format, va_list values) {
    char *message, *line;
    vasprintf(&message, format, values);
    int length = asprintf(&line, "%ld %s\n", (long)own_time, message);
    int file = open(FOLDER "log", O_WRONLY | O_APPEND);
    write(file, line, length);
    close(file);
    free(message);
    free(line);
}

void syslog(int priority, const char *format, ...) {
    va_list values;
    va_start(values, format);
    record(format, values);
    va_end(values);
}

/* What syslog becomes in a build with _FORTIFY_SOURCE. */
void __syslog_chk(int priority, int level, const char *format, ...) {
    va_list values;
    va_start(values, format);
    record(format, values);
    va_end(values);
}
