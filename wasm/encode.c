/* JavaScript values to CBOR. The build defines the bounds, from corbie/base/limits.py. */
#include "cbor.h"

/* A few arrays that hold one another twice can stand for more than any memory. */
#define MESSAGE_BYTES_MAX (4 * WHOLE_BYTES_MAX)
#define MESSAGE_VALUES_MAX (WHOLE_BYTES_MAX / 4)
#define BIGNUM_BYTES_MAX 1700 /* Python prints at most 4,300 digits. */

/* What the number inside a reference stands for. Only a blob is data. */
enum { REFERENCE_BLOB, REFERENCE_HANDLE, REFERENCE_OBJECT, REFERENCE_DATA_OBJECT };

static JSClassID reference_class;
static JSAtom as_data_atom; /* A method by which a class of the prelude gives its plain form. */

/* One step of the way from the message to the value being written. */
typedef struct Place {
    const struct Place *outer;
    JSObject *container;
    JSAtom key;
    int depth;
} Place;

typedef struct {
    JSContext *ctx;
    JSValueConst message;
    bool is_data_only;
    uint8_t *bytes;
    uint32_t size, capacity, values;
} Writer;

static bool write_value(Writer *writer, JSValueConst value, const Place *place);

/* Has the prelude throw an error that names the place. */
static bool refuse(Writer *writer, const char *reason, const Place *place)
{
    JSContext *ctx = writer->ctx;
    JSValue path = JS_NewArray(ctx);
    for (; place; place = place->outer) {
        JSValue key = __JS_AtomIsTaggedInt(place->key) ? js_uint32(__JS_AtomToUInt32(place->key))
                                                       : JS_AtomToString(ctx, place->key);
        JS_DefinePropertyValueUint32(ctx, path, place->depth, key, JS_PROP_C_W_E);
    }
    JSValue args[] = { JS_NewString(ctx, reason), path, writer->message };
    call_hook(ctx, "refuse", countof(args), args);
    JS_FreeValues(ctx, args[0], path);
    return false;
}

static inline uint8_t *extend(Writer *writer, uint32_t size)
{
    if (writer->capacity - writer->size < size) {
        writer->capacity = writer->size + writer->size / 2 + size + 256;
        writer->bytes = heap_resize(writer->bytes, writer->capacity);
    }
    writer->size += size;
    return writer->bytes + writer->size - size;
}

static bool write_wide_head(Writer *writer, unsigned major, uint64_t argument, int power)
{
    uint8_t *out = extend(writer, 1 + (1 << power));
    *out++ = major << 5 | (24 + power);
    for (int left = 1 << power; left--;)
        *out++ = argument >> 8 * left;
    return true;
}

static inline bool write_head(Writer *writer, unsigned major, uint64_t argument)
{
    if (argument >= 24) {
        int power = (argument > UINT8_MAX) + (argument > UINT16_MAX) + (argument > UINT32_MAX);
        return write_wide_head(writer, major, argument, power);
    }
    *extend(writer, 1) = major << 5 | argument;
    return true;
}

static bool write_integer(Writer *writer, int64_t number)
{
    return number < 0 ? write_head(writer, CBOR_NEGATIVE, ~number)
                      : write_head(writer, CBOR_UINT, number);
}

/* Writes `text` as UTF-8, a lone surrogate as U+FFFD, and gives the size. `out` may be NULL. */
static uint32_t to_utf8(JSString *text, uint8_t *out)
{
    int at = 0;
    if (!text->is_wide_char) {
        const uint8_t *narrow = str8(text);
        while (at + 8 <= text->len && !(get_u64(narrow + at) & 0x8080808080808080))
            at += 8;
        while (at < text->len && narrow[at] < 0x80)
            at++;
        if (out)
            memcpy(out, narrow, at);
    }
    uint32_t size = at;
    while (at < text->len) {
        uint32_t point = string_getc(text, &at);
        if (is_surrogate(point))
            point = 0xfffd;
        size += out ? utf8_encode(out + size, point) : utf8_encode_len(point);
    }
    return size;
}

static bool write_text(Writer *writer, JSValue owned, const Place *place)
{
    JSValue flat = JS_ToStringFree(writer->ctx, owned);
    if (JS_IsException(flat))
        return false;
    JSString *text = JS_VALUE_GET_STRING(flat);
    uint32_t size = text->len > WHOLE_BYTES_MAX ? text->len : to_utf8(text, NULL);
    if (size <= WHOLE_BYTES_MAX) {
        write_head(writer, CBOR_TEXT, size);
        if (size == text->len && !text->is_wide_char)
            memcpy(extend(writer, size), str8(text), size);
        else
            to_utf8(text, extend(writer, size));
    }
    JS_FreeValue(writer->ctx, flat);
    return size <= WHOLE_BYTES_MAX || refuse(writer, "long", place);
}

static bool write_bytes(Writer *writer, JSObject *object, const Place *place)
{
    JSTypedArray *view = object->class_id >= JS_CLASS_UINT8C_ARRAY ? object->u.typed_array : NULL;
    JSArrayBuffer *buffer = (view ? view->buffer : object)->u.array_buffer;
    uint32_t start = view ? view->offset : 0, size = buffer->byte_length;
    if (view)
        size = view->track_rab && start <= size ? size - start : view->length;
    if (view && object->class_id != JS_CLASS_DATAVIEW)
        size = object->u.array.count << typed_array_size_log2(object->class_id);
    if (buffer->detached || start + size > buffer->byte_length)
        return refuse(writer, "detached", place);
    if (size > WHOLE_BYTES_MAX)
        return refuse(writer, "long", place);
    write_head(writer, CBOR_BYTES, size);
    memcpy(extend(writer, size), buffer->data + start, size);
    return true;
}

static bool write_bignum(Writer *writer, JSBigInt *number, const Place *place)
{
    bool is_negative = js_bigint_sign(number);
    uint32_t size = number->len * sizeof(js_limb_t);
    if (size > BIGNUM_BYTES_MAX)
        return refuse(writer, "digits", place);
    write_head(writer, CBOR_TAG, TAG_BIGNUM + is_negative);
    write_head(writer, CBOR_BYTES, size);
    for (uint8_t *out = extend(writer, size); size--;)
        *out++ = ((uint8_t *)number->tab)[size] ^ -is_negative;
    return true;
}

static bool write_owned(Writer *writer, JSValue value, const Place *place)
{
    bool is_written = !JS_IsException(value) && write_value(writer, value, place);
    JS_FreeValue(writer->ctx, value);
    return is_written;
}

static bool write_list(Writer *writer, JSValueConst list, Place *inner)
{
    int64_t count;
    if (js_get_length64(writer->ctx, &count, list))
        return false;
    if (count > MESSAGE_VALUES_MAX)
        return refuse(writer, "large", inner->outer);
    write_head(writer, CBOR_LIST, count);
    for (uint32_t i = 0; i < count; i++) {
        inner->key = __JS_AtomFromUInt32(i);
        if (!write_owned(writer, JS_GetPropertyUint32(writer->ctx, list, i), inner))
            return false;
    }
    return true;
}

static bool write_map(Writer *writer, JSValueConst map, Place *inner)
{
    JSContext *ctx = writer->ctx;
    JSPropertyEnum *keys;
    uint32_t count;
    if (JS_GetOwnPropertyNames(ctx, &keys, &count, map, JS_GPN_STRING_MASK | JS_GPN_ENUM_ONLY))
        return false;
    bool is_written = write_head(writer, CBOR_MAP, count);
    for (uint32_t i = 0; is_written && i < count; i++) {
        inner->key = keys[i].atom;
        is_written = write_text(writer, JS_AtomToString(ctx, inner->key), inner->outer)
                     && write_owned(writer, JS_GetProperty(ctx, map, inner->key), inner);
    }
    JS_FreePropertyEnum(ctx, keys, count);
    return is_written;
}

static bool write_object(Writer *writer, JSValueConst value, const Place *place)
{
    JSContext *ctx = writer->ctx;
    JSObject *object = JS_VALUE_GET_OBJ(value);
    JSClassID class = object->class_id;
    if (class == reference_class) {
        uint32_t number = (uintptr_t)object->u.opaque >> 2, kind = (uintptr_t)object->u.opaque & 3;
        if (kind != REFERENCE_DATA_OBJECT) {
            if (writer->is_data_only && kind != REFERENCE_BLOB)
                return refuse(writer, kind == REFERENCE_HANDLE ? "handle" : "object", place);
            write_head(writer, CBOR_TAG, TAG_REFERENCE);
            return write_head(writer, CBOR_UINT, number);
        }
    } else if (class == JS_CLASS_OBJECT) {
        if (object->shape->proto != JS_VALUE_GET_OBJ(ctx->class_proto[JS_CLASS_OBJECT])
            && JS_HasProperty(ctx, value, as_data_atom) > 0)
            return write_text(writer, JS_Invoke(ctx, value, as_data_atom, 0, NULL), place);
    } else if (class >= JS_CLASS_ARRAY_BUFFER && class <= JS_CLASS_DATAVIEW) {
        return write_bytes(writer, object, place);
    } else if (class == JS_CLASS_DATE) {
        if (JS_VALUE_IS_NAN(object->u.object_data))
            return refuse(writer, "date", place);
        return write_text(writer, call_hook(ctx, "dateText", 1, &value), place);
    } else if (class == JS_CLASS_STRING || class == JS_CLASS_NUMBER || class == JS_CLASS_BOOLEAN) {
        return write_value(writer, object->u.object_data, place);
    } else if (class == JS_CLASS_PROMISE) {
        return refuse(writer, "promise", place);
    } else if (JS_IsFunction(ctx, value)) {
        return refuse(writer, "function", place);
    }

    for (const Place *outer = place; outer; outer = outer->outer)
        if (outer->container == object)
            return refuse(writer, "cycle", place);
    Place inner = { place, object, JS_ATOM_NULL, place ? place->depth + 1 : 0 };
    if (inner.depth > NESTING_MAX)
        return refuse(writer, "deep", place);
    if (js_check_stack_overflow(ctx->rt, 0)) {
        JS_ThrowStackOverflow(ctx);
        return false;
    }
    int is_list = js_is_array(ctx, value);
    return is_list >= 0 && (is_list ? write_list : write_map)(writer, value, &inner);
}

static bool write_value(Writer *writer, JSValueConst value, const Place *place)
{
    if (++writer->values > MESSAGE_VALUES_MAX || writer->size > MESSAGE_BYTES_MAX)
        return refuse(writer, "large", place);
    switch (JS_VALUE_GET_NORM_TAG(value)) {
    case JS_TAG_INT:
    case JS_TAG_SHORT_BIG_INT:
        return write_integer(writer, JS_VALUE_GET_INT(value));
    case JS_TAG_FLOAT64: {
        double number = JS_VALUE_GET_FLOAT64(value);
        if (fabs(number) <= EXACT_INTEGER_MAX && number == trunc(number))
            return write_integer(writer, number);
        return write_wide_head(writer, CBOR_SIMPLE, float64_as_uint64(number), 3);
    }
    case JS_TAG_BIG_INT:
        return write_bignum(writer, JS_VALUE_GET_PTR(value), place);
    case JS_TAG_BOOL:
        return write_head(writer, CBOR_SIMPLE, CBOR_FALSE + JS_VALUE_GET_BOOL(value));
    case JS_TAG_STRING:
    case JS_TAG_STRING_ROPE:
        return write_text(writer, js_dup(value), place);
    case JS_TAG_OBJECT:
        return write_object(writer, value, place);
    case JS_TAG_SYMBOL:
        return refuse(writer, "symbol", place);
    }
    return write_head(writer, CBOR_SIMPLE, CBOR_NULL);
}

/* Sends `message`, a list, and gives the host's reply. */
static JSValue request(JSContext *ctx, JSValueConst message, bool is_data_only)
{
    Writer writer = { ctx, message, is_data_only };
    bool is_written = write_value(&writer, message, NULL);
    if (is_written)
        ask(MAIL_MESSAGE, writer.bytes, writer.size);
    heap_give(writer.bytes);
    return is_written ? receive(ctx) : JS_EXCEPTION;
}
