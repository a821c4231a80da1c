/* CBOR from the host, which is trusted, to JavaScript values. */
#include "cbor.h"

/* Maps in a list mostly repeat their keys, so the atoms of recent keys are kept. */
#define KEYS_KEPT 64

typedef struct {
    JSContext *ctx;
    const uint8_t *at;
    uint64_t keys_filled;
    struct {
        const uint8_t *text;
        uint32_t size;
        JSAtom atom;
    } keys[KEYS_KEPT];
} Reader;

static JSValue read_value(Reader *reader);

static inline uint64_t read_argument(Reader *reader)
{
    unsigned info = *reader->at++ & 31;
    if (info < 24)
        return info;
    uint64_t argument = 0;
    for (int left = 1 << (info - 24); left; left--)
        argument = argument << 8 | *reader->at++;
    return argument;
}

static const uint8_t *read_span(Reader *reader, uint32_t size)
{
    reader->at += size;
    return reader->at - size;
}

/* The reader owns the atom. */
static JSAtom read_key(Reader *reader)
{
    uint32_t size = read_argument(reader);
    const uint8_t *text = read_span(reader, size);
    unsigned slot = size ? (size * 11 + text[0] * 5 + text[size - 1]) % KEYS_KEPT : 0;
    typeof(reader->keys[0]) *key = &reader->keys[slot];
    if (reader->keys_filled >> slot & 1) {
        if (key->size == size && !compare_bytes(key->text, text, size))
            return key->atom;
        JS_FreeAtom(reader->ctx, key->atom);
    }
    reader->keys_filled |= 1ull << slot;
    key->text = text;
    key->size = size;
    /* Not JS_NewAtomLen, which would take UTF-8 for an existing Latin-1 name of the same bytes. */
    JSValue name = JS_NewStringLen(reader->ctx, (const char *)text, size);
    key->atom = JS_ValueToAtom(reader->ctx, name);
    JS_FreeValue(reader->ctx, name);
    return key->atom;
}

static JSValue read_map(Reader *reader, uint32_t count)
{
    JSContext *ctx = reader->ctx;
    JSValue map = JS_NewObject(ctx);
    while (count--) {
        JSAtom key = JS_DupAtom(ctx, read_key(reader));
        bool is_deferred = *reader->at == (CBOR_TAG << 5 | TAG_DEFERRED);
        reader->at += is_deferred;
        JSValue item = read_value(reader);
        if (is_deferred) {
            JSValue args[] = { map, JS_AtomToString(ctx, key), item };
            item = call_hook(ctx, "defer", countof(args), args);
            JS_FreeValue(ctx, args[1]);
        } else if (!JS_IsException(item)) {
            add_property(ctx, JS_VALUE_GET_OBJ(map), key, JS_PROP_C_W_E)->u.value = item;
        }
        JS_FreeAtom(ctx, key);
        if (JS_IsException(item)) {
            JS_FreeValue(ctx, map);
            return item;
        }
    }
    return map;
}

static JSValue read_list(Reader *reader, uint32_t count)
{
    JSValue list = JS_NewArray(reader->ctx);
    JSObject *array = JS_VALUE_GET_OBJ(list);
    if (count)
        expand_fast_array(reader->ctx, array, count);
    while (array->u.array.count < count) {
        JSValue item = read_value(reader);
        if (JS_IsException(item)) {
            JS_FreeValue(reader->ctx, list);
            return item;
        }
        array->u.array.u.values[array->u.array.count++] = item;
    }
    array->prop[0].u.value = js_uint32(count);
    return list;
}

/* `digits` is big-endian. As in CBOR, a negative number is the complement of its digits. */
static JSValue new_bignum(JSContext *ctx, const uint8_t *digits, uint32_t size, bool is_negative)
{
    JSBigInt *number = js_bigint_new(ctx, size / sizeof(js_limb_t) + 1);
    if (!number)
        return JS_EXCEPTION;
    for (uint32_t i = 0; i < number->len * sizeof(js_limb_t); i++)
        ((uint8_t *)number->tab)[i] = (i < size ? digits[size - 1 - i] : 0) ^ -is_negative;
    return JS_CompactBigInt(ctx, js_bigint_normalize(ctx, number));
}

static JSValue read_tagged(Reader *reader, unsigned tag)
{
    JSContext *ctx = reader->ctx;
    if (tag == TAG_BIGNUM || tag == TAG_NEGATIVE_BIGNUM) {
        uint32_t size = read_argument(reader);
        return new_bignum(ctx, read_span(reader, size), size, tag == TAG_NEGATIVE_BIGNUM);
    }
    JSValue parts = read_value(reader);
    if (JS_IsException(parts))
        return parts;
    JSObject *array = JS_VALUE_GET_OBJ(parts);
    JSValue value = call_hook(ctx, tag == TAG_ERROR ? "fail" : "revive", array->u.array.count,
                              array->u.array.u.values);
    JS_FreeValue(ctx, parts);
    return value;
}

static JSValue read_value(Reader *reader)
{
    JSContext *ctx = reader->ctx;
    unsigned major = *reader->at >> 5, info = *reader->at & 31;
    uint64_t argument = read_argument(reader);
    switch (major) {
    case CBOR_UINT:
        if (argument <= EXACT_INTEGER_MAX)
            return js_int64(argument);
        return new_bignum(ctx, reader->at - 8, 8, false);
    case CBOR_NEGATIVE:
        if (argument < EXACT_INTEGER_MAX)
            return js_int64(~argument);
        return new_bignum(ctx, reader->at - 8, 8, true);
    case CBOR_BYTES:
        return JS_NewUint8ArrayCopy(ctx, read_span(reader, argument), argument);
    case CBOR_TEXT:
        return JS_NewStringLen(ctx, (const char *)read_span(reader, argument), argument);
    case CBOR_LIST:
    case CBOR_MAP:
        if (js_check_stack_overflow(ctx->rt, 0))
            return JS_ThrowStackOverflow(ctx);
        return major == CBOR_LIST ? read_list(reader, argument) : read_map(reader, argument);
    case CBOR_TAG:
        return read_tagged(reader, argument);
    }
    switch (info) {
    case CBOR_FALSE:
    case CBOR_TRUE:
        return js_bool(info == CBOR_TRUE);
    case CBOR_HALF:
        return js_float64(fromfp16(argument));
    case CBOR_DOUBLE:
        return js_number(uint64_as_float64(argument));
    }
    return JS_NULL;
}

/* The value that the host left in the mailbox. */
static JSValue receive(JSContext *ctx)
{
    /* Always a copy: a hook may send another message before this one is read to its end. */
    uint32_t size = mailbox.reply_size;
    uint8_t *message = heap_take(size);
    if (size <= sizeof mailbox.reply)
        memcpy(message, mailbox.reply, size);
    else
        ask(MAIL_FETCH, message, size);

    Reader reader;
    reader.ctx = ctx;
    reader.at = message;
    reader.keys_filled = 0;
    size_t threshold = JS_GetGCThreshold(ctx->rt);
    JS_SetGCThreshold(ctx->rt, SIZE_MAX); /* Nothing that is being read is garbage. */
    JSValue value = read_value(&reader);
    JS_SetGCThreshold(ctx->rt, threshold);
    for (uint64_t filled = reader.keys_filled; filled; filled &= filled - 1)
        JS_FreeAtom(ctx, reader.keys[__builtin_ctzll(filled)].atom);
    heap_give(message);
    return value;
}
