// The list of mappings whose pages may be dropped.
#include "base/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/format.h"

typedef struct region {
    struct region *next;
    hone_bytes mapping;
} region;

// Held while dropping, so that an address cannot come to mean other memory meanwhile.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static region *regions;

// Not hone_allocate, which calls this. Without the memory for a note, the pages just stay.
void hone_pages_note(hone_bytes mapping) {
    region *added = malloc(sizeof *added);
    if (!added)
        return;
    pthread_mutex_lock(&lock);
    *added = (region){regions, mapping};
    regions = added;
    pthread_mutex_unlock(&lock);
}

static region **link_to(const void *address) {
    region **link = &regions;
    while (*link && (uintptr_t)address - (uintptr_t)(*link)->mapping.data >= (*link)->mapping.size)
        link = &(*link)->next;
    return link;
}

void hone_pages_forget(hone_bytes mapping) {
    pthread_mutex_lock(&lock);
    region **link = link_to(mapping.data);
    region *found = *link;
    if (found)
        *link = found->next;
    pthread_mutex_unlock(&lock);
    free(found);
}

bool hone_pages_noted(const void *address) {
    pthread_mutex_lock(&lock);
    const bool found = *link_to(address) != NULL;
    pthread_mutex_unlock(&lock);
    return found;
}

static void drop(hone_bytes bytes) {
    const size_t lead = (uintptr_t)bytes.data % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)bytes.data - lead, bytes.size + lead, MADV_DONTNEED);
}

void hone_pages_drop(hone_bytes bytes) {
    pthread_mutex_lock(&lock);
    const region *found = *link_to(bytes.data);
    if (found && bytes.size <= found->mapping.size - ((uintptr_t)bytes.data - (uintptr_t)found->mapping.data))
        drop(bytes);
    pthread_mutex_unlock(&lock);
}

void hone_pages_drop_around(const void *address) {
    pthread_mutex_lock(&lock);
    const region *found = *link_to(address);
    if (found)
        drop(found->mapping);
    pthread_mutex_unlock(&lock);
}

void hone_pages_drop_all(void) {
    pthread_mutex_lock(&lock);
    for (const region *each = regions; each; each = each->next)
        drop(each->mapping);
    pthread_mutex_unlock(&lock);
}

// Unlike /tmp, /var/tmp is on a disk.
const char *hone_pages_folder(const char *folder) {
    const char *temporary = secure_getenv("TMPDIR");
    hone_status *unusable = folder ? hone_folder_make(folder) : NULL;
    if (!folder || unusable || access(folder, W_OK) != 0)
        folder = temporary && temporary[0] ? temporary : "/var/tmp";
    hone_status_free(unusable);
    return folder;
}

void *hone_pages_create(const char *folder, size_t bytes) {
    char path[PATH_MAX];
    hone_format(path, sizeof path, "%s/.hone-XXXXXX", folder);
    const int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        return NULL;
    unlink(path);
    // With its room reserved, a full disk is an error now and not a signal later.
    int error = posix_fallocate(file, 0, (off_t)bytes);
    void *memory = error ? MAP_FAILED : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    error = error ? error : errno;
    close(file);
    errno = error;
    if (memory == MAP_FAILED)
        return NULL;
    // A touch would otherwise bring in 2 MB, faster than they can be dropped. It is only advice.
    (void)madvise(memory, bytes, MADV_NOHUGEPAGE);
    hone_pages_note((hone_bytes){memory, bytes});
    return memory;
}

void hone_pages_destroy(hone_bytes mapping) {
    hone_pages_forget(mapping);
    munmap((void *)mapping.data, mapping.size);
}
