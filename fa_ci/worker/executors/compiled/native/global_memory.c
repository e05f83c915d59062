/* Leads each access of global memory to the copy of its storage. One that has none ends the launch, as on a GPU. */
#include "runtime.h"

static Region no_region, *latest;

void start_global_memory(void) { latest = &no_region; }

INLINED bool holds(const Region *region, u64 address, u32 size) {
    return size <= region->size && address - region->address <= region->size - size;
}

static Region *region_of(u32 site, u64 address, u32 size, bool writes) {
    Region *regions = (Region *)(launch + 1);
    for (i64 each = 0; each < launch->region_count; each++)
        if (holds(&regions[each], address, size)) return &regions[each];
    end_launch(writes ? STRAY_WRITE : STRAY_READ, site);
    __builtin_unreachable();
}

void *checked_address(u32 site, u64 address, u32 size, bool writes) {
    if (!holds(latest, address, size)) latest = region_of(site, address, size, writes);
    latest->is_written |= writes;
    return (char *)launch + latest->offset + (address - latest->address);
}

EXPORTED void *gpu_global(u32 site, u64 address, u32 size, u32 writes) {
    return checked_address(site, address, size, writes);
}

/* An offset at or past the size in the buffer's descriptor reads zeros and writes nothing. That is how Triton masks. */
EXPORTED void *gpu_buffer(u32 site, u64 base, u64 buffer_size, u32 offset, u32 scalar_offset, u32 size, u32 writes) {
    static _Alignas(64) char zeros[WIDEST_ACCESS], unused[WIDEST_ACCESS];
    if (offset < buffer_size) return checked_address(site, base + offset + scalar_offset, size, writes);
    return writes ? memset(unused, 0, size) : zeros;
}
