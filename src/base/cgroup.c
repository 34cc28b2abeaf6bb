// Reads the processor quota and the memory limit from either version of the control group hierarchy.
#include "base/cgroup.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/format.h"
#include "base/number.h"

// A file that cannot be read counts as empty.
static void read_text(const char *path, char *text, size_t size) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, size - 1);
    text[length > 0 ? length : 0] = '\0';
    if (file >= 0)
        close(file);
}

// The first or second number in a file, or 0.
static int64_t read_number(const char *folder, const char *name, bool second) {
    char path[PATH_MAX];
    char text[64];
    hone_format(path, sizeof path, "%s/%s", folder, name);
    read_text(path, text, sizeof text);
    char *rest = NULL;
    int64_t first = strtoll(text, &rest, 10);
    return second ? strtoll(rest, NULL, 10) : first;
}

// Version 2 writes "max" for no limit, and version 1 writes -1.
static int64_t group_cores(const char *folder, bool unified) {
    int64_t quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", false);
    int64_t period = read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT_MAX;
}

// Cached files count as free, since they give way. With no limit, version 2 writes "max".
static int64_t group_spare_bytes(const char *folder, bool unified) {
    int64_t limit = read_number(folder, unified ? "memory.max" : "memory.limit_in_bytes", false);
    if (limit <= 0)
        return INT64_MAX;
    char path[PATH_MAX];
    char text[4096];
    hone_format(path, sizeof path, "%s/memory.stat", folder);
    read_text(path, text, sizeof text);
    const char *key = unified ? "anon " : "total_rss ";
    const char *found = strstr(text, key);
    int64_t used = found ? strtoll(found + strlen(key), NULL, 10) : 0;
    return hone_max(limit - used, 0);
}

typedef struct resource {
    const char *controller;
    int64_t (*allowed)(const char *folder, bool unified); // by one group
} resource;

// A group is bound by every group above it. In a container the lower folders may be missing, since the
// container's own group is mounted as the root.
static int64_t least_in_lineage(resource wanted, const char *root, char *group, bool unified) {
    int64_t least = INT64_MAX;
    for (;;) {
        char folder[PATH_MAX];
        hone_format(folder, sizeof folder, "%s/%s%s", root, unified ? "" : wanted.controller, group);
        least = hone_min(least, wanted.allowed(folder, unified));
        char *slash = strrchr(group, '/');
        if (!slash)
            return least;
        *slash = '\0';
    }
}

static bool lists(char *controllers, const char *wanted) {
    while (controllers) {
        if (strcmp(strsep(&controllers, ","), wanted) == 0)
            return true;
    }
    return false;
}

static int64_t least_allowed(resource wanted, const char *membership, const char *root) {
    char text[8192];
    read_text(membership, text, sizeof text);
    int64_t least = INT64_MAX;
    for (char *rest = text; rest;) {
        // Each line is NUMBER:CONTROLLERS:GROUP, with no controllers for version 2.
        char *line = strsep(&rest, "\n");
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (!line || !controllers)
            continue;
        bool unified = controllers[0] == '\0';
        if (unified || lists(controllers, wanted.controller))
            least = hone_min(least, least_in_lineage(wanted, root, line, unified));
    }
    return least;
}

int hone_cgroup_cores(const char *membership, const char *root) {
    return (int)hone_min(least_allowed((resource){"cpu", group_cores}, membership, root), INT_MAX);
}

int64_t hone_cgroup_spare_bytes(const char *membership, const char *root) {
    return least_allowed((resource){"memory", group_spare_bytes}, membership, root);
}
