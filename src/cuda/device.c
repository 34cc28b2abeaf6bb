// Finds GPUs and says what they can do.
#include "cuda/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "cuda/family.h"
#include "cuda/hopper.h"

enum {
    OLDEST = 50,
    NEWEST = 200,
    MAX_COPY_STRIDE = 8
};

hone_status *hone_cuda_count_devices(int *count) {
    *count = 0;
    HONE_CHECK(hone_cuda_open_driver());
    return HONE_CUDA(cuDeviceGetCount, count);
}

// 0 if the driver does not tell.
static int attribute_of(const hone_cuda_device *device, int attribute) {
    int value = 0;
    return hone_cuda_driver.cuDeviceGetAttribute(&value, attribute, device->handle) == 0 ? value : 0;
}

static void query_specs(hone_cuda_device *device) {
    hone_cuda_specs *specs = &device->specs;
    *specs = hone_cuda_specs_of(device->architecture);
    specs->sm_count = device->sm_count;
    specs->l2_kib = (int)(device->l2_bytes >> 10);

    // A Jetson's driver reports clocks that are not those of its power mode, or of its memory.
    device->shares_memory = attribute_of(device, HONE_CU_DEVICE_INTEGRATED);
    if (device->shares_memory)
        return;
    const int megahertz = attribute_of(device, HONE_CU_DEVICE_KILOHERTZ) / 1000;
    const int64_t transfers = 2000LL * attribute_of(device, HONE_CU_DEVICE_MEMORY_KILOHERTZ);
    const int64_t gigabytes = transfers * (attribute_of(device, HONE_CU_DEVICE_MEMORY_BITS) / 8) / 1000000000;
    if (megahertz > 0)
        specs->megahertz = megahertz;
    if (gigabytes > 0)
        specs->gigabytes_a_second = (int)gigabytes;
}

static hone_status *query(hone_cuda_device *device, int ordinal, size_t *memory) {
    int count;
    HONE_CHECK(hone_cuda_count_devices(&count));
    if (ordinal < 0 || ordinal >= count)
        return hone_error(HONE_UNAVAILABLE, "there is no cuda:%d; this machine has %d GPU(s)", ordinal,
                          count);
    int major = 0;
    int minor = 0;
    int l2_bytes = 0;
    HONE_CHECK(HONE_CUDA(cuDeviceGet, &device->handle, ordinal));
    HONE_CHECK(HONE_CUDA(cuDeviceGetName, device->name, (int)sizeof device->name - 1, device->handle));
    HONE_CHECK(HONE_CUDA(cuDeviceGetAttribute, &major, HONE_CU_DEVICE_MAJOR, device->handle));
    HONE_CHECK(HONE_CUDA(cuDeviceGetAttribute, &minor, HONE_CU_DEVICE_MINOR, device->handle));
    HONE_CHECK(HONE_CUDA(cuDeviceGetAttribute, &device->sm_count, HONE_CU_DEVICE_SM_COUNT, device->handle));
    HONE_CHECK(HONE_CUDA(cuDeviceGetAttribute, &l2_bytes, HONE_CU_DEVICE_L2_BYTES, device->handle));
    HONE_CHECK(HONE_CUDA(cuDeviceTotalMem, memory, device->handle));
    device->architecture = major * 10 + minor;
    device->l2_bytes = (size_t)l2_bytes;
    device->present = true;
    query_specs(device);
    return NULL;
}

// 87 for "sm_87", and 0 for what names no architecture.
static int parse_architecture(const char *text) {
    char *end = NULL;
    const long architecture = strncmp(text, "sm_", 3) == 0 ? strtol(text + 3, &end, 10) : 0;
    return architecture < OLDEST || architecture > NEWEST || *end ? 0 : (int)architecture;
}

// The target's own GPU is used when it is here. Otherwise the table describes a typical one.
static hone_status *choose_target(hone_cuda_device *device, const hone_backend_settings *settings,
                                  size_t *memory) {
    const int architecture = parse_architecture(settings->target);
    if (architecture == 0)
        return hone_error(HONE_INVALID_ARGUMENT,
                          "'%s' is not a GPU target such as sm_90; the oldest is sm_%d", settings->target,
                          OLDEST);
    hone_status_free(query(device, settings->ordinal, memory));
    if (device->present && device->architecture == architecture)
        return NULL;
    *device = (hone_cuda_device){.architecture = architecture};
    device->specs = hone_cuda_specs_of(device->architecture);
    device->sm_count = device->specs.sm_count;
    device->l2_bytes = (size_t)device->specs.l2_kib << 10;
    snprintf(device->name, sizeof device->name, "an sm_%d GPU", device->architecture);
    return NULL;
}

// On a newer GPU than it is meant for, a family keeps to what its `usual` target has.
static const struct {
    const char *name;
    int first;
    int last;
    int usual;
} families[] = {
    {"plain", OLDEST, HONE_LEVEL_VOLTA - 1, 53},
    {"volta", HONE_LEVEL_VOLTA, HONE_LEVEL_AMPERE - 1, 75},
    {"ampere", HONE_LEVEL_AMPERE, HONE_LEVEL_HOPPER - 1, 86},
};

static hone_status *find_level(const hone_cuda_device *device, const char *family, int *level) {
    *level = parse_architecture(family);
    for (int i = 0; i < HONE_COUNT(families); i++) {
        if (strcmp(family, families[i].name) == 0)
            *level = device->architecture > families[i].last
                         ? families[i].usual
                         : (int)hone_max(device->architecture, families[i].first);
    }
    if (*level == 0)
        return hone_error(HONE_INVALID_ARGUMENT,
                          "there is no GPU family '%s'; there are hopper, ampere, volta and plain, or an "
                          "older target's such as sm_72",
                          family);
    if (*level > device->architecture)
        return hone_error(HONE_UNSUPPORTED, "the family '%s' needs sm_%d or later; the target is sm_%d",
                          family, *level, device->architecture);
    return NULL;
}

static hone_status *choose_family(hone_cuda_device *device, const char *family) {
    const bool able = device->architecture == HONE_LEVEL_HOPPER &&
                      (!device->present || hone_cuda_driver.cuTensorMapEncodeTiled);
    const bool wants_hopper = family && strcmp(family, "hopper") == 0;
    if (wants_hopper && !able)
        return hone_error(HONE_UNSUPPORTED,
                          "the family 'hopper' needs sm_90 and a CUDA 12 driver; the target is sm_%d",
                          device->architecture);
    device->level = device->architecture;
    if (family && !wants_hopper)
        HONE_CHECK(find_level(device, family, &device->level));
    device->family = device->level >= HONE_LEVEL_VOLTA ? &hone_warp_family : &hone_plain_family;
    if (able && device->level == HONE_LEVEL_HOPPER)
        device->family = &hone_hopper_family;
    device->shared_limit = 1024 * (int)hone_min(device->specs.block_shared_kib,
                                                hone_cuda_specs_of(device->level).block_shared_kib);
    return NULL;
}

static const char *describe_family(const hone_cuda_device *device) {
    if (device->family == &hone_warp_family)
        return device->level >= HONE_LEVEL_AMPERE ? "ampere kernels" : "volta kernels";
    return device->family == &hone_hopper_family ? "hopper kernels" : "plain kernels, without tensor cores";
}

hone_status *hone_cuda_choose_toolchain(const hone_cuda_device *device, int needed, hone_toolchain *out) {
    const int driver = hone_cuda_driver.version / 1000 * 100 + hone_cuda_driver.version % 1000 / 10;
    return hone_toolchain_choose(device->architecture, device->present ? driver : 0, needed, out);
}

static unsigned imitated_precisions(int level) {
    unsigned bits = hone_cuda_specs_of(level).tensor_i8 ? 0 : 1U << HONE_PRECISION_INT8;
    if (level < HONE_LEVEL_AMPERE)
        bits |= 1U << HONE_PRECISION_BF16 | 1U << HONE_PRECISION_TF32;
    if (level < HONE_LEVEL_ADA)
        bits |= 1U << HONE_PRECISION_FP8;
    return bits;
}

static void describe(const hone_cuda_device *device, hone_device_info *info) {
    *info = (hone_device_info){.present = device->present, .shares_memory = device->shares_memory};
    info->imitated = imitated_precisions(device->level);
    snprintf(info->name, sizeof info->name, "%s", device->name);
    snprintf(info->target, sizeof info->target, "sm_%d", device->architecture);
    info->planning = (hone_target){
        .narrowest = HONE_F16, .lanes = HONE_MAX_LANES, .blocked_stem = true, .max_stride = MAX_COPY_STRIDE};
    info->planning.codes = HONE_TYPE_BIT(HONE_I8) | HONE_TYPE_BIT(HONE_U8);
    if (device->level >= HONE_LEVEL_ADA)
        info->planning.codes |= HONE_TYPE_BIT(HONE_E4M3);
    if (device->family == &hone_hopper_family) {
        info->planning.gates = true; // a cluster shares each image
        info->planning.pools_sums = true;
        info->planning.why_no_sequel = hone_hopper_why_no_sequel;
    }
    info->planning.joins_shortcuts = true;
    info->planning.pyramids = true;
    info->planning.split_norms = true;
    info->planning.sparse = device->level >= HONE_LEVEL_AMPERE;
}

// This opens NVRTC, which costs memory that running a saved engine should not.
static void write_detail(const hone_cuda_device *device, size_t memory, hone_device_info *info) {
    hone_toolchain toolchain;
    char compiler[80] = "no NVRTC for it, so it runs engines but cannot build them";
    hone_status *missing = hone_cuda_choose_toolchain(device, 0, &toolchain);
    if (!missing)
        snprintf(compiler, sizeof compiler, "NVRTC %d.%d%s", toolchain.nvrtc->version / 100,
                 toolchain.nvrtc->version % 100, toolchain.ptx ? ", making PTX" : "");
    hone_status_free(missing);
    const char *family = describe_family(device);
    if (device->present)
        snprintf(info->detail, sizeof info->detail, "%d SMs, %zu MiB, driver for CUDA %d.%d, %s; %s",
                 device->sm_count, memory >> 20, hone_cuda_driver.version / 1000,
                 hone_cuda_driver.version % 1000 / 10, family, compiler);
    else
        snprintf(info->detail, sizeof info->detail, "not on this machine, %s; %s", family, compiler);
}

hone_status *hone_cuda_open(const hone_backend_settings *settings, hone_device **out,
                            hone_device_info *info) {
    hone_cuda_device found = {0};
    size_t memory = 0;
    HONE_CHECK(settings->target ? choose_target(&found, settings, &memory)
                                : query(&found, settings->ordinal, &memory));
    HONE_CHECK(choose_family(&found, settings->family));
    hone_cuda_device *device = hone_allocate(1, sizeof *device);
    if (!device)
        return hone_out_of_memory();
    *device = found;
    device->dense = settings->dense;
    describe(device, info);
    if (settings->detailed)
        write_detail(device, memory, info);
    *out = (hone_device *)device;
    return NULL;
}

void hone_cuda_close(hone_device *opaque) {
    hone_cuda_device *device = (hone_cuda_device *)opaque;
    if (device && device->holds_primary)
        hone_cuda_driver.cuDevicePrimaryCtxRelease(device->handle);
    hone_free(device);
}

hone_status *hone_cuda_attach(hone_cuda_device *device) {
    if (device->context)
        return NULL;
    void *current = NULL;
    int handle = -1;
    HONE_CHECK(HONE_CUDA(cuCtxGetCurrent, &current));
    if (current && hone_cuda_driver.cuCtxGetDevice(&handle) == 0 && handle == device->handle) {
        device->context = current;
        return NULL;
    }
    HONE_TRY(HONE_CUDA(cuDevicePrimaryCtxRetain, &device->context, device->handle), "starting %s",
             device->name);
    device->holds_primary = true;
    return NULL;
}

hone_status *hone_cuda_enter(const hone_cuda_device *device) {
    if (!device->present)
        return hone_error(HONE_UNAVAILABLE, "this engine was built for %s, which is not here", device->name);
    return HONE_CUDA(cuCtxPushCurrent, device->context);
}

void hone_cuda_leave(void) {
    void *context;
    hone_cuda_driver.cuCtxPopCurrent(&context);
}

hone_status *hone_cuda_allocate(hone_cuda_address *out, size_t bytes, const char *purpose) {
    HONE_TRY(HONE_CUDA(cuMemAlloc, out, bytes ? bytes : 1), "allocating %lld MiB for %s",
             (long long)hone_divide_up((int64_t)bytes, 1 << 20), purpose);
    return NULL;
}

void hone_cuda_free(hone_cuda_address *address) {
    if (*address)
        hone_cuda_driver.cuMemFree(*address);
    *address = 0;
}
