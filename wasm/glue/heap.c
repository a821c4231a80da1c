/* The plain build's allocator: a free list for each power of two, which a block's header holds. */
static void *free_lists[64];

#define POWER_OF(block) ((uint64_t *)(block))[-1]

static void *heap_take(size_t bytes)
{
    unsigned power = 64 - __builtin_clzll(bytes + 15ull);
    void *block = free_lists[power];
    if (block) {
        free_lists[power] = *(void **)block;
        return block;
    }
    block = heap_top + 8;
    raise_top(1ull << power);
    POWER_OF(block) = power;
    return block;
}

static void heap_give(void *block)
{
    if (block) {
        *(void **)block = free_lists[POWER_OF(block)];
        free_lists[POWER_OF(block)] = block;
    }
}

static void *heap_zeroed(size_t bytes) { return memset(heap_take(bytes), 0, bytes); }
static size_t heap_size_of(const void *block) { return block ? (1u << POWER_OF(block)) - 8 : 0; }

static void *heap_resize(void *block, size_t bytes)
{
    if (bytes <= heap_size_of(block))
        return block;
    void *moved = memcpy(heap_take(bytes), block, heap_size_of(block));
    heap_give(block);
    return moved;
}
