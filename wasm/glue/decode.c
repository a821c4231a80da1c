/* CBOR from the host to JavaScript values.
 *
 * No type or length in a message is trusted: a mistake in the host or in a plugin must end in an error,
 * and never show a script the guest's memory.
 */
#include "cbor.h"

/* Maps in a list mostly repeat their keys, so the atoms of recent keys are kept. */
#define KEYS_KEPT 64

typedef struct {
    JSContext *ctx;
    const uint8_t *at, *end;
    uint64_t keys_filled;
    struct {
        const uint8_t *text;
        uint32_t size;
        JSAtom atom;
    } keys[KEYS_KEPT];
} Reader;

/* The start of an item. `argument` is its value, its length or its tag. */
typedef struct {
    unsigned major, info;
    uint64_t argument;
} Head;

static JSValue read_value(Reader *reader);

static JSValue malformed(Reader *reader, const char *what)
{
    return JS_ThrowTypeError(reader->ctx, "the script was given %s, which is not plain data", what);
}

/* False if the head is not valid, or states a length that the rest of the message cannot hold. */
static force_inline bool read_head(Reader *reader, Head *head)
{
    if (reader->at == reader->end)
        return false;
    head->major = *reader->at >> 5;
    head->argument = head->info = *reader->at++ & 31;
    if (head->info >= 24) {
        int size = 1 << (head->info - 24);
        if (size > 8 || size > reader->end - reader->at)
            return false;
        for (head->argument = 0; size; size--)
            head->argument = head->argument << 8 | *reader->at++;
    }
    bool is_length = head->major >= CBOR_BYTES && head->major <= CBOR_MAP;
    return !is_length || head->argument <= (size_t)(reader->end - reader->at);
}

/* `size` is a length that `read_head` has checked. */
static const uint8_t *read_span(Reader *reader, uint32_t size)
{
    reader->at += size;
    return reader->at - size;
}

/* The reader owns the atom. JS_ATOM_NULL means that an error was thrown. */
static JSAtom read_key(Reader *reader)
{
    JSContext *ctx = reader->ctx;
    Head head;
    if (!read_head(reader, &head) || head.major != CBOR_TEXT) {
        malformed(reader, "a map with a key that is not text");
        return JS_ATOM_NULL;
    }
    uint32_t size = head.argument;
    const uint8_t *text = read_span(reader, size);
    unsigned slot = size ? (size * 11 + text[0] * 5 + text[size - 1]) % KEYS_KEPT : 0;
    typeof(reader->keys[0]) *key = &reader->keys[slot];
    if (reader->keys_filled >> slot & 1) {
        if (key->size == size && !compare_bytes(key->text, text, size))
            return key->atom;
        JS_FreeAtom(ctx, key->atom);
    }
    reader->keys_filled |= 1ull << slot;
    key->text = text;
    key->size = size;
    /* Not JS_NewAtomLen, which would take UTF-8 for an existing Latin-1 name of the same bytes. */
    JSValue name = JS_NewStringLen(ctx, (const char *)text, size);
    key->atom = JS_IsException(name) ? JS_ATOM_NULL : JS_ValueToAtom(ctx, name);
    JS_FreeValue(ctx, name);
    return key->atom;
}

/* Reads the value of `key` into `map`. False means that an error was thrown. */
static force_inline bool read_member(Reader *reader, JSValueConst map, JSAtom key)
{
    JSContext *ctx = reader->ctx;
    JSObject *object = JS_VALUE_GET_OBJ(map);
    if (find_own_property1(object, key)) {
        malformed(reader, "a map with a repeated key");
        return false;
    }
    bool is_deferred = reader->at < reader->end && *reader->at == (CBOR_TAG << 5 | TAG_DEFERRED);
    reader->at += is_deferred;
    JSValue item = read_value(reader);
    if (JS_IsException(item))
        return false;
    if (is_deferred) {
        JSValue args[] = { map, JS_AtomToString(ctx, key), item };
        JSValue done = JS_IsException(args[1]) ? JS_EXCEPTION : call_hook(ctx, "defer", countof(args), args);
        JS_FreeValues(ctx, args[1], item);
        return !JS_IsException(done);
    }
    JSProperty *property = add_property(ctx, object, key, JS_PROP_C_W_E);
    if (property)
        property->u.value = item;
    else
        JS_FreeValue(ctx, item);
    return property;
}

static JSValue read_map(Reader *reader, uint32_t count)
{
    JSContext *ctx = reader->ctx;
    JSValue map = JS_NewObject(ctx);
    while (count-- && !JS_IsException(map)) {
        JSAtom key = JS_DupAtom(ctx, read_key(reader));
        if (key == JS_ATOM_NULL || !read_member(reader, map, key)) {
            JS_FreeValue(ctx, map);
            map = JS_EXCEPTION;
        }
        JS_FreeAtom(ctx, key);
    }
    return map;
}

static JSValue read_list(Reader *reader, uint32_t count)
{
    JSContext *ctx = reader->ctx;
    JSValue list = JS_NewArray(ctx);
    if (JS_IsException(list) || !count)
        return list;
    JSObject *array = JS_VALUE_GET_OBJ(list);
    if (expand_fast_array(ctx, array, count)) {
        JS_FreeValue(ctx, list);
        return JS_EXCEPTION;
    }
    while (array->u.array.count < count) {
        JSValue item = read_value(reader);
        if (JS_IsException(item)) {
            JS_FreeValue(ctx, list);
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

static JSValue read_tagged(Reader *reader, uint64_t tag)
{
    JSContext *ctx = reader->ctx;
    bool is_bignum = tag == TAG_BIGNUM || tag == TAG_NEGATIVE_BIGNUM;
    bool is_known = is_bignum || tag == TAG_REFERENCE || tag == TAG_ERROR;
    Head head;
    if (!is_known || !read_head(reader, &head) || head.major != (is_bignum ? CBOR_BYTES : CBOR_LIST))
        return malformed(reader, "a value of an unknown type");
    if (is_bignum)
        return new_bignum(ctx, read_span(reader, head.argument), head.argument, tag == TAG_NEGATIVE_BIGNUM);
    JSValue parts = read_list(reader, head.argument);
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
    Head head;
    if (!read_head(reader, &head))
        return malformed(reader, "a malformed value");
    uint64_t argument = head.argument;
    switch (head.major) {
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
    case CBOR_TAG:
        if (js_check_stack_overflow(ctx->rt, 0))
            return JS_ThrowStackOverflow(ctx);
        if (head.major == CBOR_TAG)
            return read_tagged(reader, argument);
        return head.major == CBOR_LIST ? read_list(reader, argument) : read_map(reader, argument);
    }
    switch (head.info) {
    case CBOR_FALSE:
    case CBOR_TRUE:
        return js_bool(head.info == CBOR_TRUE);
    case CBOR_NULL:
        return JS_NULL;
    case CBOR_HALF:
        return js_float64(fromfp16(argument));
    case CBOR_DOUBLE: {
        double number = uint64_as_float64(argument);
        return isnan(number) ? JS_NAN : js_number(number); /* NaN boxing uses other NaNs as pointers. */
    }
    }
    return malformed(reader, "a value of an unknown type");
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
    reader.end = message + size;
    reader.keys_filled = 0;
    size_t threshold = JS_GetGCThreshold(ctx->rt);
    JS_SetGCThreshold(ctx->rt, SIZE_MAX); /* A collection now would find nothing to free. */
    JSValue value = read_value(&reader);
    JS_SetGCThreshold(ctx->rt, threshold);
    if (reader.at != reader.end && !JS_IsException(value)) {
        JS_FreeValue(ctx, value);
        value = malformed(&reader, "a malformed value");
    }
    for (uint64_t filled = reader.keys_filled; filled; filled &= filled - 1)
        JS_FreeAtom(ctx, reader.keys[__builtin_ctzll(filled)].atom);
    heap_give(message);
    return value;
}
