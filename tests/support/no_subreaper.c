/* Preloaded by machines.py: refuses PR_SET_CHILD_SUBREAPER, as some builds of gVisor do. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int prctl(int option, unsigned long a, unsigned long b, unsigned long c, unsigned long d) {
    if (option == PR_SET_CHILD_SUBREAPER) {
        errno = EINVAL;
        return -1;
    }
    return syscall(SYS_prctl, option, a, b, c, d);
}
