/* Fast paths of QuickJS's runtime and built-ins. Each gives exactly the same result. */
#include <wasm_simd128.h>

/* Free lists of small blocks, one for each size class. QuickJS still counts these blocks as used. */
#define SPARE_CLASSES 15
#define SPARE_BLOCKS_MAX 512

static struct {
    void **first;
    int count;
} spare[SPARE_CLASSES];

static force_inline void *take_spare_block(size_t size)
{
    size_t class = (size - 1) / JS_ARENA_ALIGN;
    if (class >= SPARE_CLASSES || !spare[class].first)
        return NULL;
    void **block = spare[class].first;
    spare[class].first = *block;
    spare[class].count--;
    return block;
}

static force_inline bool keep_spare_block(void *block)
{
    unsigned class = container_of(block, JSMallocBlockHeader, user_data)->block_size_idx;
    if (class >= SPARE_CLASSES || spare[class].count == SPARE_BLOCKS_MAX)
        return false;
    *(void **)block = spare[class].first;
    spare[class].first = block;
    spare[class].count++;
    return true;
}

/* The C library compares and searches a byte at a time. */
static inline int compare_bytes(const uint8_t *a, const uint8_t *b, int size)
{
    int at = 0;
    while (at + 8 <= size && get_u64(a + at) == get_u64(b + at))
        at += 8;
    for (; at < size; at++)
        if (a[at] != b[at])
            return a[at] - b[at];
    return 0;
}

static int find_byte(const uint8_t *bytes, int from, int size, uint8_t wanted)
{
    for (; from + 16 <= size; from += 16) {
        v128_t hits = wasm_i8x16_eq(wasm_v128_load(bytes + from), wasm_u8x16_splat(wanted));
        if (wasm_v128_any_true(hits))
            return from + __builtin_ctz(wasm_i8x16_bitmask(hits));
    }
    for (; from < size; from++)
        if (bytes[from] == wanted)
            return from;
    return -1;
}

/* A cache of shape transitions ("steps"). QuickJS frees a shape that no object has, so without this
 * it would rebuild each intermediate shape of `{ a, b, c }` for every such object. */
#define STEPS_KEPT 512
#define STEP_PROPERTIES_MAX 24

static struct {
    JSShape *from, *to;
    JSAtom name;
    int flags;
} steps[STEPS_KEPT];

static JSProperty *add_property(JSContext *ctx, JSObject *object, JSAtom name, int flags)
{
    JSShape *from = object->shape;
    if (object->is_prototype || !from->is_hashed || from->prop_count >= STEP_PROPERTIES_MAX)
        return add_property_slowly(ctx, object, name, flags);
    typeof(steps[0]) *step = &steps[((uintptr_t)from * 31 + name) * 0x9e3779b1 >> 16 & STEPS_KEPT - 1];
    if (step->from == from && step->name == name && step->flags == flags) {
        if (step->to->prop_size != from->prop_size)
            object->prop = js_realloc(ctx, object->prop, sizeof(JSProperty) * step->to->prop_size);
        object->shape = js_dup_shape(step->to);
        JS_REF_COUNT(from)--;
        return &object->prop[from->prop_count];
    }
    js_free_shape_null(ctx->rt, step->from);
    js_free_shape_null(ctx->rt, step->to);
    js_dup_shape(from); /* A shape with two owners is copied, never changed. */
    JSProperty *property = add_property_slowly(ctx, object, name, flags);
    *step = (typeof(*step)){ from, js_dup_shape(object->shape), name, flags };
    return property;
}

/* Empties the cache before garbage collection, because a shape keeps its prototype alive. */
static void forget_steps(JSRuntime *rt)
{
    for (typeof(steps[0]) *step = steps; step < steps + STEPS_KEPT; step++) {
        js_free_shape_null(rt, step->from);
        js_free_shape_null(rt, step->to);
        step->from = step->to = NULL;
    }
}

static JSValue new_plain_object(JSContext *ctx)
{
    static JSShape *empty;
    if (!empty)
        empty = js_new_shape(ctx, JS_VALUE_GET_OBJ(ctx->class_proto[JS_CLASS_OBJECT]));
    return JS_NewObjectFromShape(ctx, js_dup_shape(empty), JS_CLASS_OBJECT, NULL);
}

/* Adds a new property to a plain object, or appends to an array. If it does, it owns `value`. */
static no_inline bool define_quickly(JSContext *ctx, JSValueConst holder, JSAtom name, JSValue value)
{
    JSObject *object = JS_VALUE_GET_OBJ(holder);
    if (!JS_IsObject(holder) || !object->extensible)
        return false;
    if (object->class_id == JS_CLASS_OBJECT && !find_own_property1(object, name)) {
        add_property(ctx, object, name, JS_PROP_C_W_E)->u.value = value;
        return true;
    }
    uint32_t count = object->u.array.count;
    if (object->class_id != JS_CLASS_ARRAY || !object->fast_array || object->is_prototype
        || name != __JS_AtomFromUInt32(count) || JS_VALUE_GET_TAG(object->prop[0].u.value) != JS_TAG_INT
        || !(get_shape_prop(object->shape)->flags & JS_PROP_WRITABLE))
        return false;
    if (count == object->u.array.u1.size && expand_fast_array(ctx, object, max_uint32(count + 1, 4)))
        return false; /* QuickJS then fails in the same way, and throws. */
    object->u.array.u.values[object->u.array.count++] = value;
    if (count >= JS_VALUE_GET_INT(object->prop[0].u.value))
        object->prop[0].u.value = js_int32(count + 1);
    return true;
}

static force_inline bool is_builtin(JSObject *function, void *code)
{
    return function && function->class_id == JS_CLASS_C_FUNCTION
           && (void *)function->u.cfunc.c_function.generic == code;
}

/* A flat string, or NULL for a rope that has not been flattened and for any other value. */
static force_inline JSString *flat_text(JSValueConst value)
{
    if (JS_VALUE_GET_TAG(value) == JS_TAG_STRING_ROPE) {
        JSStringRope *rope = JS_VALUE_GET_STRING_ROPE(value);
        if (JS_VALUE_GET_TAG(rope->right) == JS_TAG_STRING && !JS_VALUE_GET_STRING(rope->right)->len)
            value = rope->left;
    }
    return JS_VALUE_GET_TAG(value) == JS_TAG_STRING ? JS_VALUE_GET_STRING(value) : NULL;
}

/* Calls a C function. `Math.floor(n)` and the like, and `charCodeAt`, cannot throw, so skip the frame. */
static no_inline JSValue call_builtin(JSValueConst function, JSValueConst this, int count,
                                      JSValueConst *args)
{
    JSObject *builtin = JS_VALUE_GET_OBJ(function);
    if (count == 1) {
        JSValue first = args[0];
        bool is_int = JS_VALUE_GET_TAG(first) == JS_TAG_INT;
        if (builtin->u.cfunc.cproto == JS_CFUNC_f_f && JS_IsNumber(first))
            return js_number(
                builtin->u.cfunc.c_function.f_f(is_int ? (int)first : JS_VALUE_GET_FLOAT64(first)));
        JSString *text = is_builtin(builtin, js_string_charCodeAt) ? flat_text(this) : NULL;
        if (text && is_int && (uint32_t)first < text->len)
            return js_int32(string_get(text, first));
    }
    [[clang::always_inline]] return js_call_c_function(builtin->u.cfunc.realm, function, this, count, args, 0);
}

static JSValue letters[128]; /* Each string of one ASCII character. */

static void add_letters(JSContext *ctx)
{
    for (int code = 0; code < countof(letters); code++)
        letters[code] = js_new_string8_len(ctx, &(char){ code }, 1);
}
