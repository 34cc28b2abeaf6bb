// Chooses the NVRTC for a target, and the form of code that the target's driver can load.
#include "cuda/nvrtc.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"

enum {
    HOPPER = 90,
    OLDEST_IN_CUDA_13 = 75,
    FIRST_WITH_CUBIN = 1101
};

// The first version of CUDA that can compile and load hone's usual kernels for the architecture.
static int first_version(int architecture) {
    static const struct {
        int architecture;
        int version;
    } firsts[] = {{121, 1209}, {120, 1208}, {110, 1300}, {103, 1209}, {100, 1208},
                  {90, 1200},  {89, 1108},  {88, 1300},  {80, 1104}};
    for (int i = 0; i < HONE_COUNT(firsts); i++) {
        if (architecture >= firsts[i].architecture)
            return firsts[i].version;
    }
    return 1002;
}

// A Jetson's driver comes with its system, and stays as old as that. This is JetPack 4's or 5's; 0 for other
// GPUs.
static int jetpack_version(int architecture) {
    if (architecture == 53 || architecture == 62 || architecture == 72)
        return 1002;
    return architecture == 87 ? 1104 : 0;
}

static hone_status *read_oldest_driver(int architecture, int *version) {
    const char *text = getenv("HONE_OLDEST_DRIVER");
    if (!text || !text[0])
        return NULL;
    char *end = NULL;
    const long major = strtol(text, &end, 10);
    const long minor = *end == '.' ? strtol(end + 1, &end, 10) : 0;
    if (*end || major < HONE_NVRTC_OLDEST_MAJOR || major > HONE_NVRTC_NEWEST_MAJOR || minor < 0 || minor > 9)
        return hone_error(HONE_INVALID_ARGUMENT,
                          "HONE_OLDEST_DRIVER is '%.20s', not a version of CUDA such as 12.6", text);
    *version = (int)(major * 100 + minor);
    const int first = first_version(architecture);
    if (*version < first)
        return hone_error(
            HONE_UNSUPPORTED,
            "HONE_OLDEST_DRIVER is %.20s, but hone needs a driver for CUDA %d.%d or later on sm_%d", text,
            first / 100, first % 100, architecture);
    return NULL;
}

typedef struct search {
    int architecture;
    int needed; // by the kernels, beyond what any kernel for the architecture needs; or 0
    int first;  // of the NVRTCs that will do
    int oldest; // of the drivers that must load the code; 0 with none in mind
    hone_toolchain found;
} search;

static hone_toolchain toolchain_with(const search *self, const hone_nvrtc *nvrtc) {
    // Except on a Jetson, a driver loads the machine code of any NVRTC of its major version.
    const int version = nvrtc->version;
    const bool compatible = !jetpack_version(self->architecture) && version / 100 == self->oldest / 100;
    const bool loadable = !self->oldest || version <= self->oldest || compatible;
    return (hone_toolchain){.nvrtc = nvrtc,
                            .architecture = self->architecture,
                            .ptx = !loadable || version < FIRST_WITH_CUBIN,
                            .features = loadable ? version : self->oldest};
}

static hone_status *consider(search *self, int major) {
    const hone_nvrtc *nvrtc = NULL;
    if (self->found.nvrtc || major < self->first / 100 ||
        (major >= 13 && self->architecture < OLDEST_IN_CUDA_13))
        return NULL;
    HONE_CHECK(hone_nvrtc_find(major, &nvrtc));
    if (!nvrtc || nvrtc->version < self->first)
        return NULL;
    const hone_toolchain toolchain = toolchain_with(self, nvrtc);
    if (toolchain.features >= self->needed)
        self->found = toolchain;
    return NULL;
}

// The driver's own major version is best. Then come older ones, whose machine code it loads too.
static hone_status *find_nearest(search *self, int wanted) {
    for (int major = (int)hone_min(wanted, HONE_NVRTC_NEWEST_MAJOR); major >= hone_min(wanted, 11); major--)
        HONE_CHECK(consider(self, major));
    for (int major = wanted + 1; major <= HONE_NVRTC_NEWEST_MAJOR; major++)
        HONE_CHECK(consider(self, major));
    return consider(self, HONE_NVRTC_OLDEST_MAJOR);
}

static hone_status *explain_old_driver(const search *self) {
    const int major = self->needed / 100;
    const int minor = self->needed % 100;
    if (self->oldest / 100 < major)
        return hone_error(HONE_UNAVAILABLE, "on sm_%d that needs a driver for CUDA %d, not %d.%d",
                          self->architecture, major, self->oldest / 100, self->oldest % 100);
    return hone_error(
        HONE_UNAVAILABLE,
        "on sm_%d that needs CUDA %d.%d, which a driver for %d.%d loads only from NVRTC %d.%d to "
        "%d.9, and none was found: run 'pip install nvidia-cuda-nvrtc-cu%d' and set HONE_NVRTC "
        "to its libnvrtc.so",
        self->architecture, major, minor, self->oldest / 100, self->oldest % 100, major, minor, major, major);
}

static hone_status *explain_missing(const search *self) {
    if (self->oldest && self->oldest < self->needed)
        return explain_old_driver(self);
    const bool old = self->architecture < OLDEST_IN_CUDA_13;
    return hone_error(
        HONE_UNAVAILABLE,
        "compiling for sm_%d needs NVRTC %d.%d %s, and none was found: install the CUDA toolkit, or "
        "run 'pip install nvidia-cuda-nvrtc%s' and set HONE_NVRTC to its libnvrtc.so",
        self->architecture, self->first / 100, self->first % 100, old ? "to 12.9" : "or later",
        old ? "-cu11" : "");
}

hone_status *hone_toolchain_choose(int architecture, int driver, int needed, hone_toolchain *out) {
    *out = (hone_toolchain){.architecture = architecture};
    search self = {.architecture = architecture,
                   .needed = needed,
                   .first = (int)hone_max(first_version(architecture), needed),
                   .oldest = driver ? driver : jetpack_version(architecture)};
    HONE_CHECK(read_oldest_driver(architecture, &self.oldest));
    if (driver)
        self.oldest = (int)hone_min(self.oldest, driver);

    // With no driver in mind, the oldest NVRTC that makes machine code serves the most.
    const int wanted = self.oldest ? (int)hone_max(self.oldest / 100, HONE_NVRTC_OLDEST_MAJOR) : 11;
    HONE_CHECK(find_nearest(&self, wanted));
    if (!self.found.nvrtc)
        return explain_missing(&self);
    *out = self.found;
    return NULL;
}

hone_status *hone_nvrtc_open(int *version) {
    hone_toolchain toolchain;
    hone_status *status = hone_toolchain_choose(HOPPER, 0, 0, &toolchain);
    *version = toolchain.nvrtc ? toolchain.nvrtc->version : 0;
    return status;
}
