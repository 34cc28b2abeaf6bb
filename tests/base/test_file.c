// Mapping and replacing files, with the ways in which that goes wrong.
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "testing.h"

static void expect_text(const char *path, const char *text) {
    hone_bytes mapping;
    assert_null(hone_file_map(path, &mapping));
    assert_int_equal(mapping.size, strlen(text));
    assert_memory_equal(mapping.data, text, mapping.size);
    hone_file_unmap(&mapping);
}

static void pieces_replace_a_file_under_its_reader(void **state) {
    (void)state;
    write_text("file", "");
    expect_text("file", "");
    write_text("file", "old");
    hone_bytes old;
    assert_null(hone_file_map("file", &old));
    const hone_bytes pieces[] = {{"not ", 4}, {NULL, 0}, old};
    assert_null(hone_file_replace("file", pieces, HONE_COUNT(pieces), true));
    expect_text("file", "not old");
    assert_memory_equal(old.data, "old", 3);
    hone_file_unmap(&old);
    assert_int_equal(count_entries("."), 1);
}

static void links_and_modes_are_kept(void **state) {
    (void)state;
    write_text("file", "old");
    assert_int_equal(chmod("file", 0600), 0);
    assert_int_equal(symlink("file", "link"), 0);
    write_text("link", "new");
    expect_text("file", "new");
    struct stat about;
    assert_int_equal(stat("file", &about), 0);
    assert_int_equal(about.st_mode & 0777, 0600);
}

static void what_is_no_file_is_named(void **state) {
    (void)state;
    assert_int_equal(mkfifo("fifo", 0600), 0);
    hone_bytes mapping;
    expect_failure(hone_file_map("none", &mapping), HONE_IO_ERROR,
                   "cannot read none: No such file or directory");
    expect_failure(hone_file_map(".", &mapping), HONE_IO_ERROR, "cannot read .: it is a folder, not a file");
    expect_failure(hone_file_map("fifo", &mapping), HONE_IO_ERROR,
                   "cannot read fifo: it is a pipe, not a file");
    hone_file_unmap(&mapping);
    expect_failure(hone_file_replace("fifo", NULL, 0, false), HONE_IO_ERROR,
                   "cannot write fifo: it is a pipe, not a file");
    expect_failure(hone_file_replace("none/file", NULL, 0, false), HONE_IO_ERROR,
                   "cannot write none/file: No such file or directory");
    assert_int_equal(count_entries("."), 1);
}

// A limit on file size stops a write halfway, as a full disk does, and raises SIGXFSZ.
static hone_status *write_too_much(void (*on_signal)(int)) {
    static const char zeros[8192];
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, on_signal);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof zeros / 2, usual.rlim_max});
    hone_status *status = hone_file_replace("file", &(hone_bytes){zeros, sizeof zeros}, 1, true);
    setrlimit(RLIMIT_FSIZE, &usual);
    return status;
}

static void a_failed_write_leaves_the_old_file(void **state) {
    (void)state;
    write_text("file", "old");
    expect_failure(write_too_much(SIG_IGN), HONE_IO_ERROR, "cannot write file: File too large");
    expect_text("file", "old");
    assert_int_equal(count_entries("."), 1);
}

static void die_at_once(int number) {
    (void)number;
    raise(SIGKILL);
}

static void a_killed_writer_leaves_nothing(void **state) {
    (void)state;
    write_text("file", "old");
    pid_t child = fork();
    if (child == 0)
        _exit(hone_status_code(write_too_much(die_at_once)));
    int ending = 0;
    assert_int_equal(waitpid(child, &ending, 0), child);
    assert_true(WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL);
    expect_text("file", "old");

    int nameless = open(".", O_WRONLY | O_TMPFILE, 0600);
    if (nameless < 0 || close(nameless) != 0 || access("/proc/self/fd", X_OK) != 0)
        skip();
    assert_int_equal(count_entries("."), 1);
}

static void folders_are_made_with_their_parents(void **state) {
    (void)state;
    assert_null(hone_folder_make("a//b/c/"));
    assert_null(hone_folder_make("a/b"));
    write_text("a/b/c/file", "text");
    expect_failure(hone_folder_make("a/b/c/file/d"), HONE_IO_ERROR,
                   "cannot make the folder a/b/c/file: a file has that name");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(pieces_replace_a_file_under_its_reader),
        FOLDER_TEST(links_and_modes_are_kept),
        FOLDER_TEST(what_is_no_file_is_named),
        FOLDER_TEST(a_failed_write_leaves_the_old_file),
        FOLDER_TEST(a_killed_writer_leaves_nothing),
        FOLDER_TEST(folders_are_made_with_their_parents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
