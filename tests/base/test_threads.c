// The thread pool, and how many cores it takes.
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#include "base/cgroup.h"
#include "base/threads.h"
#include "testing.h"

enum {
    WORKERS = 4,
    MOST_TASKS = 37
};

typedef struct tally {
    int runs[MOST_TASKS];
    atomic_bool busy[WORKERS];
    atomic_int clashes;
} tally;

static void count_task(void *argument, int task, int worker) {
    tally *counts = argument;
    if (atomic_exchange(&counts->busy[worker], true))
        counts->clashes++;
    counts->runs[task]++;
    counts->busy[worker] = false;
}

static void each_task_runs_once(void **state) {
    (void)state;
    for (int count = 1; count <= WORKERS; count++) {
        hone_threads *threads = NULL;
        assert_null(hone_threads_create(count, &threads));
        assert_int_equal(hone_threads_count(threads), count);
        for (int run = 0; run < 5000; run++) {
            tally counts = {0};
            int tasks = run % MOST_TASKS;
            (run % 3 ? hone_threads_spread : hone_threads_run)(threads, count_task, &counts, tasks);
            assert_int_equal(counts.clashes, 0);
            for (int i = 0; i < MOST_TASKS; i++)
                assert_int_equal(counts.runs[i], i < tasks);
        }
        hone_threads_free(threads);
    }
}

typedef struct meeting {
    atomic_int arrived;
    atomic_int met;
} meeting;

// Succeeds only if all tasks run at once. The other workers then linger, so that the caller falls asleep.
static void meet_task(void *argument, int task, int worker) {
    (void)task;
    meeting *place = argument;
    place->arrived++;
    double deadline = hone_seconds() + 20;
    while (place->arrived < WORKERS && hone_seconds() < deadline)
        usleep(100);
    bool together = place->arrived == WORKERS;
    usleep(worker ? 5000 : 0);
    place->met += together;
}

static void idle_workers_sleep_and_wake(void **state) {
    (void)state;
    hone_threads *threads = NULL;
    assert_null(hone_threads_create(WORKERS, &threads));
    for (int run = 0; run < 3; run++) {
        meeting place = {0};
        (run == 1 ? hone_threads_spread : hone_threads_run)(threads, meet_task, &place, WORKERS);
        assert_int_equal(place.met, WORKERS);
        clock_t before = clock();
        usleep(100000);
        assert_in_range(clock() - before, 0, CLOCKS_PER_SEC / 20);
    }
    hone_threads_free(threads);
}

static void a_pool_that_cannot_start_says_so(void **state) {
    (void)state;
    hone_threads *threads = NULL;
    expect_failure(hone_threads_create(-1, &threads), HONE_INVALID_ARGUMENT, "cannot start -1 threads");
    hone_fail_allocation(1, false);
    expect_failure(hone_threads_create(2, &threads), HONE_OUT_OF_MEMORY, "out of memory");
    assert_null(threads);
    hone_threads_free(threads);
}

static void affinity_limits_the_cores(void **state) {
    (void)state;
    cpu_set_t usual;
    cpu_set_t one;
    assert_int_equal(sched_getaffinity(0, sizeof usual, &usual), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(hone_core_count(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof usual, &usual), 0);
}

static void quotas_limit_the_cores(void **state) {
    (void)state;
    assert_int_equal(hone_cgroup_cores("self", "."), INT_MAX);

    write_text("self", "0::/slice/service\n");
    assert_null(hone_folder_make("slice/service"));
    write_text("slice/service/cpu.max", "max 100000\n");
    assert_int_equal(hone_cgroup_cores("self", "."), INT_MAX);
    write_text("slice/cpu.max", "250000 100000\n");
    assert_int_equal(hone_cgroup_cores("self", "."), 3);

    write_text("self", "5:cpuset:/slice\nnonsense\n4:cpu,cpuacct:/docker/1f\n");
    assert_null(hone_folder_make("cpu"));
    write_text("cpu/cpu.cfs_period_us", "100000\n");
    write_text("cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(hone_cgroup_cores("self", "."), INT_MAX);
    write_text("cpu/cpu.cfs_quota_us", "200000\n");
    assert_int_equal(hone_cgroup_cores("self", "."), 2);
}

static void the_tightest_group_limits_the_memory(void **state) {
    (void)state;
    write_text("self", "0::/slice/service\n");
    assert_null(hone_folder_make("slice/service"));
    write_text("slice/service/memory.max", "max\n");
    assert_int_equal(hone_cgroup_spare_bytes("self", "."), INT64_MAX);
    write_text("slice/service/memory.max", "5000\n");
    assert_int_equal(hone_cgroup_spare_bytes("self", "."), 5000);
    write_text("slice/memory.max", "9000\n");
    write_text("slice/memory.stat", "anon 6000\nfile 2000\n");
    assert_int_equal(hone_cgroup_spare_bytes("self", "."), 3000);

    write_text("self", "5:cpu:/slice\n4:memory:/docker/1f\n");
    assert_null(hone_folder_make("memory"));
    write_text("memory/memory.limit_in_bytes", "8000\n");
    write_text("memory/memory.stat", "rss 10\ntotal_rss 1000\n");
    assert_int_equal(hone_cgroup_spare_bytes("self", "."), 7000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_task_runs_once),
        TEST(idle_workers_sleep_and_wake),
        TEST(a_pool_that_cannot_start_says_so),
        TEST(affinity_limits_the_cores),
        FOLDER_TEST(quotas_limit_the_cores),
        FOLDER_TEST(the_tightest_group_limits_the_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
