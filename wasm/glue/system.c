/* What stands in for an operating system: the mailbox to the host, the clock and memory. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

/* corbie/sandbox/instance.py repeats these kinds, and the layout of the mailbox. */
enum { MAIL_MESSAGE, MAIL_FETCH, MAIL_GROW, MAIL_CLOCK };

static struct {
    uint32_t kind;
    const void *address;
    uint32_t size;
    uint32_t reply_size; /* A reply too long for `reply` waits in the host for MAIL_FETCH. */
    double now_ms;
    uint8_t reply[4096];
} mailbox;

__attribute__((import_module("corbie"), import_name("host"))) void host(void);

static void ask(uint32_t kind, const void *address, uint32_t size)
{
    mailbox.kind = kind;
    mailbox.address = address;
    mailbox.size = size;
    host();
}

static int host_gettimeofday(struct timeval *time, void *zone)
{
    ask(MAIL_CLOCK, NULL, 0);
    int64_t us = mailbox.now_ms * 1000;
    *time = (struct timeval){ us / 1000000, us % 1000000 };
    return 0;
}

static int host_clock_gettime(clockid_t clock, struct timespec *time)
{
    struct timeval now;
    host_gettimeofday(&now, NULL);
    *time = (struct timespec){ now.tv_sec, now.tv_usec * 1000 };
    return 0;
}

#define gettimeofday host_gettimeofday
#define clock_gettime host_clock_gettime
#define localtime_r(time, fields) ((fields)->tm_gmtoff = 0)

#define PAGE_BYTES 65536
#define GROWTH_PAGES_MIN 4

extern uint8_t __heap_base;
static uint8_t *heap_top = &__heap_base;
static uint8_t *heap_untouched = &__heap_base; /* Memory from here on is still zero. */

/* Like sbrk, but the host grows the memory, and at the limit it stops the job instead of returning.
 * So the allocator never returns NULL, and no script can catch running out of memory. */
static void raise_top(uint64_t bytes)
{
    uint64_t pages = ((uintptr_t)heap_top + bytes) / PAGE_BYTES + 1;
    uint32_t pages_now = __builtin_wasm_memory_size(0);
    if (pages > pages_now) {
        uint32_t more = pages - pages_now;
        ask(MAIL_GROW, NULL, more < GROWTH_PAGES_MIN ? GROWTH_PAGES_MIN : more);
    }
    heap_top += bytes;
    if (heap_untouched < heap_top)
        heap_untouched = heap_top;
}
