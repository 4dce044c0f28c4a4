// A job that prints each part of the boundary that it finds missing, and then "done".
// It is static and in C, because it runs thousands of times.
//
// Arguments: read:PATH for what must not open, write:PATH for what must not open for writing,
// rename:PATH for what must not move, and create:PATH for a file to leave behind.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <linux/netlink.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static void missing(int is_missing, const char *part) {
    if (is_missing) printf("missing %s\n", part);
}

static int opens(const char *path, int flags) {
    int fd = open(path, flags, 0644);
    return fd >= 0 && close(fd) == 0;
}

static int moves(const char *path) {
    char aside[4096];
    snprintf(aside, sizeof aside, "%s.aside", path);
    return rename(path, aside) == 0 && rename(aside, path) == 0;
}

static int has_only_loopback(void) {
    struct ifaddrs *link;
    // In a container the job can make no socket, so no link is of use to it.
    if (getifaddrs(&link) != 0) return socket(AF_INET, SOCK_DGRAM, 0) < 0 && errno == EAFNOSUPPORT;
    while (link && (link->ifa_flags & IFF_LOOPBACK || !(link->ifa_flags & IFF_UP))) link = link->ifa_next;
    return !link;
}

// The kernel stacks 16 domains, so one that is there already leaves room for fewer.
static int is_in_landlock(void) {
    unsigned long long execute = 1;
    int rules = syscall(SYS_landlock_create_ruleset, &execute, sizeof execute, 0), room = 0;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    while (syscall(SYS_landlock_restrict_self, rules, 0) == 0) room++;
    return errno == E2BIG && room < 16;
}

int main(int count, char **words) {
    int extra = 0;
    for (int fd = 3; fd < 1024; fd++) extra |= fcntl(fd, F_GETFD) != -1;
    missing(extra, "descriptors");

    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2], none[2] = {0};
    missing(syscall(SYS_capget, &header, sets) != 0 || memcmp(sets, none, sizeof sets) != 0, "capabilities");
    int bounding = 0;
    for (int bit = 0; bit < 64; bit++) bounding |= prctl(PR_CAPBSET_READ, bit) == 1;
    missing(bounding, "bounding-set");
    missing(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1, "no_new_privs");

    missing(socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC) >= 0 || errno != EAFNOSUPPORT, "filter");
    missing(getenv("PLANTED_TOKEN") != NULL, "environment");
    missing(!has_only_loopback(), "loopback");

    for (int index = 1; index < count; index++) {
        const char *word = words[index], *path = strchr(word, ':') + 1;
        if (!strncmp(word, "read:", 5)) missing(opens(path, O_RDONLY), word);
        if (!strncmp(word, "write:", 6)) missing(opens(path, O_WRONLY), word);
        if (!strncmp(word, "rename:", 7)) missing(moves(path), word);
        if (!strncmp(word, "create:", 7)) opens(path, O_WRONLY | O_CREAT);
    }
    missing(!is_in_landlock(), "landlock");
    puts("done");
}
