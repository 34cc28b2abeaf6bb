// What the base layer's tests share.
#ifndef HONE_TESTS_BASE_TESTING_H
#define HONE_TESTS_BASE_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dirent.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/faults.h"
#include "base/file.h"

// Failing each allocation of a whole build in turn takes time that grows with the square of their number, and
// minutes under ASan. That build takes a sample of the longest sweeps, and the ordinary one takes them whole.
#ifdef __SANITIZE_ADDRESS__
#define LONG_SWEEP_STEP 7
#else
#define LONG_SWEEP_STEP 1
#endif

// Checks a failure, and frees it.
static inline void expect_failure(hone_status *status, hone_code code, const char *message) {
    assert_int_equal(hone_status_code(status), code);
    assert_string_equal(hone_status_message(status), message);
    hone_status_free(status);
}

static inline int expect_no_leak(void **state) {
    (void)state;
    hone_stop_failing();
    return hone_live_allocations() != 0;
}

#define TEST(name) cmocka_unit_test_teardown(name, expect_no_leak)

static inline void write_text(const char *path, const char *text) {
    hone_bytes piece = {text, strlen(text)};
    assert_null(hone_file_replace(path, &piece, 1, false));
}

static inline int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = -2;
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

static inline int enter_scratch_folder(void **state) {
    static char folder[PATH_MAX];
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/hone-test-XXXXXX", parent ? parent : "/tmp");
    *state = folder;
    return !mkdtemp(folder) || chdir(folder) != 0;
}

static inline int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about;
    (void)kind;
    (void)place;
    return remove(path);
}

static inline int remove_scratch_folder(void **state) {
    return chdir("/") != 0 || nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0 ||
           expect_no_leak(state);
}

// The test runs in an empty folder of its own.
#define FOLDER_TEST(name) cmocka_unit_test_setup_teardown(name, enter_scratch_folder, remove_scratch_folder)

#endif
