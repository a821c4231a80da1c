/* What shortcuts.patch calls from inside QuickJS. shortcuts.c defines them. */
#include "quickjs.h"

struct StringBuffer;

static inline void *take_spare_block(size_t size);
static inline bool keep_spare_block(void *block);
static inline int compare_bytes(const uint8_t *a, const uint8_t *b, int size);
static int find_byte(const uint8_t *bytes, int from, int size, uint8_t wanted);
static bool define_quickly(JSContext *ctx, JSValueConst object, JSAtom name, JSValue value);
static void forget_steps(JSRuntime *rt);
static JSValue new_plain_object(JSContext *ctx);
static JSValue json_number(const uint8_t *start, const uint8_t *end);
static bool write_plain_json(struct StringBuffer *out, JSValueConst value, int depth);
