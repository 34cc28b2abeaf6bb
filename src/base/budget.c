// Keeps the process within a budget of memory, and finds how much the machine has left.
#include "base/budget.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/format.h"
#include "base/pages.h"

enum {
    LARGE_BYTES = 256 << 10,
    HEAP_SHARE =
        16, // one part in this many may go to large blocks on the heap, which spares small models the disk
    WATCH_NANOSECONDS = 1000000
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // over beginning and ending
static int budget_count;
static pthread_t watcher;
static char scratch_folder[PATH_MAX];

static atomic_size_t limit; // 0 when there is none
static atomic_bool binds;
static atomic_size_t heap_bytes;
static atomic_int disk_error;

static bool read_text(const char *path, char *text, size_t size) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t length = file < 0 ? 0 : read(file, text, size - 1);
    if (file >= 0)
        close(file);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

// The number that follows `key` in one of the system's files.
static size_t read_number(const char *path, const char *key, size_t otherwise) {
    char text[4096];
    const char *found = read_text(path, text, sizeof text) ? strstr(text, key) : NULL;
    if (!found)
        return otherwise;
    char *end;
    const size_t number = strtoull(found + strlen(key), &end, 10);
    return end == found + strlen(key) ? otherwise : number;
}

static size_t resident_bytes(void) {
    return read_number("/proc/self/statm", " ", 0) * (size_t)sysconf(_SC_PAGESIZE);
}

static size_t left_over(size_t whole, size_t used) {
    return whole > used ? whole - used : 0;
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

// Half of the budget is the margin for what is touched between two looks.
static void shed_if_near(void) {
    if (resident_bytes() > limit / 2)
        hone_pages_drop_all();
}

static void *watch(void *unused) {
    (void)unused;
    while (limit > 0) {
        shed_if_near();
        nanosleep(&(struct timespec){.tv_nsec = WATCH_NANOSECONDS}, NULL);
    }
    return NULL;
}

static hone_status *start_watching(size_t bytes, const char *folder) {
    hone_format(scratch_folder, sizeof scratch_folder, "%s", hone_pages_folder(folder));
    heap_bytes = 0;
    disk_error = 0;
    binds = false;
    limit = bytes;

    // The application's signals are not for this thread.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(&watcher, NULL, watch, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    limit = error ? 0 : bytes;
    return error ? hone_error(HONE_OUT_OF_MEMORY, "cannot start the thread that watches memory") : NULL;
}

hone_status *hone_budget_begin(size_t bytes, bool binding, const char *folder) {
    pthread_mutex_lock(&lock);
    hone_status *failure = budget_count == 0 ? start_watching(bytes ? bytes : 1, folder) : NULL;
    if (!failure) {
        budget_count++;
        limit = least(limit, bytes ? bytes : 1);
        binds = binds || binding;
    }
    pthread_mutex_unlock(&lock);
    return failure;
}

hone_status *hone_budget_end(hone_status *failure) {
    pthread_mutex_lock(&lock);
    if (disk_error && hone_status_code(failure) == HONE_OUT_OF_MEMORY) {
        char reason[128];
        hone_status_free(failure);
        failure = hone_error(HONE_IO_ERROR, "cannot keep weights in %s to save memory: %s", scratch_folder,
                             strerror_r(disk_error, reason, sizeof reason));
    }
    if (--budget_count == 0) {
        limit = 0;
        pthread_join(watcher, NULL);
        hone_pages_drop_all();
    }
    pthread_mutex_unlock(&lock);
    return failure;
}

static size_t bytes_kept(void) {
    hone_pages_drop_all();
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    return resident_bytes();
}

hone_status *hone_budget_require(size_t bytes, const char *purpose) {
    const size_t most = limit;
    const size_t needed = most > 0 ? bytes_kept() + bytes : 0;
    if (needed <= most || !binds)
        return NULL;
    return hone_error(HONE_OUT_OF_MEMORY, "%s takes about %zu MiB of memory, and max-memory is %zu MiB",
                      purpose, (needed >> 20) + 1, most >> 20);
}

size_t hone_memory_available(bool with_swap) {
    const size_t in_machine = read_number("/proc/meminfo", "MemAvailable:", SIZE_MAX >> 11) << 10;
    const size_t swap = with_swap ? read_number("/proc/meminfo", "SwapFree:", 0) << 10 : 0;
    const size_t in_group = (size_t)hone_cgroup_spare_bytes("/proc/self/cgroup", "/sys/fs/cgroup");
    return least(in_machine, in_group) + swap;
}

size_t hone_memory_spare(void) {
    const size_t spare = hone_memory_available(false);
    const size_t most = limit;
    return most > 0 ? least(spare, left_over(most, bytes_kept())) : spare;
}

bool hone_budget_allocate(size_t bytes, void **out) {
    if (bytes < LARGE_BYTES || limit == 0)
        return false;
    shed_if_near();
    if (atomic_fetch_add(&heap_bytes, bytes) + bytes <= limit / HEAP_SHARE)
        return false;
    *out = hone_pages_create(scratch_folder, bytes);
    if (!*out)
        disk_error = errno;
    return *out || binds;
}
