/* The allocator beneath QuickJS's arenas: segregated free lists, with coalescing of neighbours.
 * Unlike glue/heap.c it wastes little, and can resize in place. The top chunk is never free. */
#define BIN_COUNT 128

typedef struct Chunk {
    uint32_t free_before; /* The size of the chunk below if that is free, or 0. */
    uint32_t size;        /* Including these two fields. The low bit marks a free chunk. */
    struct Chunk *next, *previous; /* In its bin, while free. */
} Chunk;

#define CHUNK_HEAD_BYTES 8
#define CHUNK_BYTES_MIN 32

static Chunk *bins[BIN_COUNT];
static uint64_t bins_filled[BIN_COUNT / 64];

static Chunk *chunk_at(const void *base, intptr_t offset) { return (Chunk *)((char *)base + offset); }

/* Four bins for each power of two. */
static unsigned bin_of(uint32_t size)
{
    unsigned power = 31 - __builtin_clz(size);
    return power * 4 + (size >> (power - 2) & 3);
}

static void bin_add(Chunk *chunk, uint32_t size)
{
    unsigned bin = bin_of(size);
    *chunk = (Chunk){ 0, size | 1, bins[bin], NULL };
    if (chunk->next)
        chunk->next->previous = chunk;
    bins[bin] = chunk;
    bins_filled[bin / 64] |= 1ull << bin % 64;
    chunk_at(chunk, size)->free_before = size;
}

static void bin_remove(Chunk *chunk)
{
    unsigned bin = bin_of(--chunk->size);
    if (chunk->next)
        chunk->next->previous = chunk->previous;
    if (chunk->previous)
        chunk->previous->next = chunk->next;
    else if (!(bins[bin] = chunk->next))
        bins_filled[bin / 64] &= ~(1ull << bin % 64);
    chunk_at(chunk, chunk->size)->free_before = 0;
}

static Chunk *bin_find(uint32_t size)
{
    unsigned bin = bin_of(size);
    if (bins[bin] && bins[bin]->size > size)
        return bins[bin];
    for (bin++; bin < BIN_COUNT; bin = (bin | 63) + 1) {
        uint64_t filled = bins_filled[bin / 64] >> bin % 64;
        if (filled)
            return bins[bin + __builtin_ctzll(filled)];
    }
    return NULL;
}

static uint64_t chunk_size_for(size_t bytes)
{
    return bytes < CHUNK_BYTES_MIN ? CHUNK_BYTES_MIN + CHUNK_HEAD_BYTES
                                   : ((uint64_t)bytes + CHUNK_HEAD_BYTES + 7) & ~7ull;
}

static void heap_give(void *block)
{
    if (!block)
        return;
    Chunk *chunk = chunk_at(block, -CHUNK_HEAD_BYTES), *above = chunk_at(chunk, chunk->size);
    uint32_t size = chunk->size;
    if (chunk->free_before) {
        chunk = chunk_at(chunk, -chunk->free_before);
        bin_remove(chunk);
        size += chunk->size;
    }
    if ((uint8_t *)above == heap_top) {
        heap_top = (uint8_t *)chunk;
        return;
    }
    if (above->size & 1) {
        bin_remove(above);
        size += above->size;
    }
    bin_add(chunk, size);
}

/* Frees what a chunk has beyond `size`. */
static void *trim(Chunk *chunk, uint32_t size)
{
    if (chunk->size - size >= CHUNK_BYTES_MIN) {
        Chunk *rest = chunk_at(chunk, size);
        rest->free_before = 0;
        rest->size = chunk->size - size;
        chunk->size = size;
        heap_give(&rest->next);
    }
    return &chunk->next;
}

static void *heap_take(size_t bytes)
{
    uint64_t size = chunk_size_for(bytes);
    Chunk *chunk = size <= UINT32_MAX ? bin_find(size) : NULL;
    if (chunk) {
        bin_remove(chunk);
        return trim(chunk, size);
    }
    chunk = (Chunk *)heap_top;
    raise_top(size);
    chunk->free_before = 0;
    chunk->size = size;
    return &chunk->next;
}

static void *heap_zeroed(size_t bytes)
{
    uint8_t *untouched = heap_untouched, *block = heap_take(bytes);
    if (block < untouched)
        memset(block, 0, untouched - block < bytes ? untouched - block : bytes);
    return block;
}

static size_t heap_size_of(const void *block)
{
    return block ? chunk_at(block, -CHUNK_HEAD_BYTES)->size - CHUNK_HEAD_BYTES : 0;
}

static void *heap_resize(void *block, size_t bytes)
{
    if (!block)
        return heap_take(bytes);
    Chunk *chunk = chunk_at(block, -CHUNK_HEAD_BYTES), *above = chunk_at(chunk, chunk->size);
    uint64_t size = chunk_size_for(bytes);
    if (size > chunk->size) {
        if ((uint8_t *)above == heap_top) {
            raise_top(size - chunk->size);
            chunk->size = size;
        } else if (above->size & 1 && chunk->size + above->size > size) {
            bin_remove(above);
            chunk->size += above->size;
        } else {
            void *moved = memcpy(heap_take(bytes), block, heap_size_of(block));
            heap_give(block);
            return moved;
        }
    }
    return trim(chunk, size);
}
