// The limits that Linux control groups put on this process, as containers and service managers set them.
#ifndef HONE_BASE_CGROUP_H
#define HONE_BASE_CGROUP_H

#include <stdint.h>

// The cores' worth of time that the groups allow, rounded up, or INT_MAX. `membership` is the path of
// /proc/self/cgroup and `root` that of /sys/fs/cgroup.
int hone_cgroup_cores(const char *membership, const char *root);

// The memory that the tightest group has left, or INT64_MAX.
int64_t hone_cgroup_spare_bytes(const char *membership, const char *root);

#endif
