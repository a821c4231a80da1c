/* JavaScript values to CBOR. The build defines the bounds, from corbie/core/limits.py.
 *
 * `toJSON` and `undefined` are treated as JSON.stringify treats them. What JSON.stringify would turn
 * into null or {} is converted by prelude/data.js, or refused with its place.
 */
#include "cbor.h"

/* Shared references are written out each time, so a small value can expand exponentially. */
#define MESSAGE_BYTES_MAX (4 * WHOLE_BYTES_MAX)
#define MESSAGE_VALUES_MAX (WHOLE_BYTES_MAX / 4)
#define BIGNUM_BYTES_MAX 1700 /* Python prints at most 4,300 digits. */

/* What the number inside a reference stands for. Only a blob is data. */
enum { REFERENCE_BLOB, REFERENCE_HANDLE, REFERENCE_OBJECT, REFERENCE_DATA_OBJECT };

static JSClassID reference_class;
static JSAtom as_data_atom; /* The method by which a URL or a URLSearchParams gives its text. */
static JSAtom json_atom;

/* A call is ["call", plugin, name, first, options], and "invoke" has its options at the same index. */
#define OPTIONS_INDEX 4

/* One step of the path from the message to the value being written, for errors and cycles. */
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

/* Has the prelude throw an error that names the place. Takes ownership of `reason`. */
static bool refuse_with(Writer *writer, JSValue reason, const Place *place)
{
    JSContext *ctx = writer->ctx;
    JSValue path = JS_NewArray(ctx);
    for (; place && !JS_IsException(path); place = place->outer) {
        JSValue key = __JS_AtomIsTaggedInt(place->key) ? js_uint32(__JS_AtomToUInt32(place->key))
                                                       : JS_AtomToString(ctx, place->key);
        JS_DefinePropertyValueUint32(ctx, path, place->depth, key, JS_PROP_C_W_E);
    }
    JSValue args[] = { reason, path, writer->message };
    if (!JS_IsException(reason) && !JS_IsException(path))
        JS_FreeValue(ctx, call_hook(ctx, "refuse", countof(args), args));
    JS_FreeValues(ctx, reason, path);
    return false;
}

static bool refuse(Writer *writer, const char *reason, const Place *place)
{
    return refuse_with(writer, JS_NewString(writer->ctx, reason), place);
}

/* Whether the value is itself an argument or an option of a call, and not a part of some data. */
static bool is_argument(const Writer *writer, const Place *place)
{
    if (writer->is_data_only || place->depth > 1)
        return false;
    return !place->outer
           || (place->outer->key == __JS_AtomFromUInt32(OPTIONS_INDEX) && place->key != json_atom);
}

/* `count_value` bounds the size, and the heap stops the job instead of failing (see system.c). */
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

static inline bool count_value(Writer *writer, const Place *place)
{
    return (++writer->values <= MESSAGE_VALUES_MAX && writer->size <= MESSAGE_BYTES_MAX)
           || refuse(writer, "large", place);
}

static bool write_owned(Writer *writer, JSValue value, const Place *place)
{
    bool is_written = !JS_IsException(value) && write_value(writer, value, place);
    JS_FreeValue(writer->ctx, value);
    return is_written;
}

static bool is_binary(JSClassID class)
{
    return class >= JS_CLASS_ARRAY_BUFFER && class <= JS_CLASS_DATAVIEW;
}

/* Takes ownership of `value`, and gives what its `toJSON` returns, if it has one. Bytes, references and a
 * Date with the standard method keep the meaning that they have here. */
static JSValue apply_to_json(JSContext *ctx, JSValue value, JSAtom key)
{
    if (!JS_IsObject(value) && !JS_IsBigInt(value))
        return value;
    JSClassID class = JS_GetClassID(value);
    if (class == reference_class || is_binary(class))
        return value;
    JSValue method = JS_GetProperty(ctx, value, JS_ATOM_toJSON), result = JS_EXCEPTION;
    if (!JS_IsException(method)) {
        if (!JS_IsFunction(ctx, method)
            || (class == JS_CLASS_DATE && JS_IsCFunction(ctx, method, js_date_toJSON, 0))) {
            JS_FreeValue(ctx, method);
            return value;
        }
        JSValue name = JS_AtomToString(ctx, key);
        if (!JS_IsException(name))
            result = JS_Call(ctx, method, value, 1, &name);
        JS_FreeValues(ctx, name, method);
    }
    JS_FreeValue(ctx, value);
    return result;
}

static bool write_list(Writer *writer, JSValueConst list, Place *inner)
{
    JSContext *ctx = writer->ctx;
    int64_t count;
    if (js_get_length64(ctx, &count, list))
        return false;
    if (count > MESSAGE_VALUES_MAX)
        return refuse(writer, "large", inner->outer);
    write_head(writer, CBOR_LIST, count);
    for (uint32_t i = 0; i < count; i++) {
        inner->key = __JS_AtomFromUInt32(i);
        /* As in JSON.stringify, `toJSON` of a top-level value gets the empty key. */
        JSAtom key = inner->outer ? inner->key : JS_ATOM_empty_string;
        if (!write_owned(writer, apply_to_json(ctx, JS_GetPropertyUint32(ctx, list, i), key), inner))
            return false;
    }
    return true;
}

/* Takes ownership of `value`. The host leaves out a member that is undefined. */
static bool write_member(Writer *writer, JSValue value, const Place *place)
{
    JSContext *ctx = writer->ctx;
    if (JS_IsException(value) || !write_text(writer, JS_AtomToString(ctx, place->key), place->outer)) {
        JS_FreeValue(ctx, value);
        return false;
    }
    value = apply_to_json(ctx, value, place->key);
    if (JS_IsUndefined(value))
        return count_value(writer, place) && write_head(writer, CBOR_SIMPLE, CBOR_UNDEFINED);
    return write_owned(writer, value, place);
}

/* Refuses an object that would become {} although it has contents: an iterable, or private fields. */
static bool check_empty(Writer *writer, JSValueConst object, const Place *place)
{
    JSContext *ctx = writer->ctx;
    int is_iterable = JS_HasProperty(ctx, object, JS_ATOM_Symbol_iterator);
    if (is_iterable)
        return is_iterable > 0 && refuse(writer, "iterator", place);
    JSShape *shape = JS_VALUE_GET_OBJ(object)->shape;
    for (int i = 0; i < shape->prop_count; i++) {
        JSAtom name = get_shape_prop(shape)[i].atom;
        if (name != JS_ATOM_NULL && JS_AtomGetKind(ctx, name) == JS_ATOM_KIND_PRIVATE)
            return refuse(writer, "private", place);
    }
    return true;
}

static bool write_properties(Writer *writer, JSValueConst object, Place *inner)
{
    JSContext *ctx = writer->ctx;
    JSPropertyEnum *keys;
    uint32_t count;
    if (JS_GetOwnPropertyNames(ctx, &keys, &count, object, JS_GPN_STRING_MASK | JS_GPN_ENUM_ONLY))
        return false;
    bool is_written = (count || check_empty(writer, object, inner->outer))
                      && write_head(writer, CBOR_MAP, count);
    for (uint32_t i = 0; is_written && i < count; i++) {
        inner->key = keys[i].atom;
        is_written = write_member(writer, JS_GetProperty(ctx, object, inner->key), inner);
    }
    JS_FreePropertyEnum(ctx, keys, count);
    return is_written;
}

/* A map from a list of key, value, key, value. An object would move keys such as "7" to the front. */
static bool write_entries(Writer *writer, JSValueConst entries, Place *inner)
{
    JSContext *ctx = writer->ctx;
    int64_t count;
    bool is_written = !js_get_length64(ctx, &count, entries) && write_head(writer, CBOR_MAP, count / 2);
    for (uint32_t i = 0; is_written && i + 1 < count; i += 2) {
        JSValue key = JS_GetPropertyUint32(ctx, entries, i);
        inner->key = JS_IsException(key) ? JS_ATOM_NULL : JS_ValueToAtom(ctx, key);
        is_written = inner->key != JS_ATOM_NULL
                     && write_member(writer, JS_GetPropertyUint32(ctx, entries, i + 1), inner);
        JS_FreeValue(ctx, key);
        JS_FreeAtom(ctx, inner->key);
    }
    return is_written;
}

/* Writes the parts of `value`, or of what the prelude's function `convert` makes of it. That function
 * refuses the value by returning the reason as text. */
static bool write_container(Writer *writer, JSValueConst value, const Place *place, const char *convert,
                            bool write_parts(Writer *, JSValueConst, Place *))
{
    JSContext *ctx = writer->ctx;
    Place inner = { place, JS_VALUE_GET_OBJ(value), JS_ATOM_NULL, place ? place->depth + 1 : 0 };
    for (const Place *outer = place; outer; outer = outer->outer)
        if (outer->container == inner.container)
            return refuse(writer, "cycle", place);
    if (inner.depth > NESTING_MAX)
        return refuse(writer, "deep", place);
    if (js_check_stack_overflow(ctx->rt, 0)) {
        JS_ThrowStackOverflow(ctx);
        return false;
    }
    if (!convert)
        return write_parts(writer, value, &inner);
    JSValue parts = call_hook(ctx, convert, 1, &value);
    if (!JS_IsObject(parts))
        return refuse_with(writer, parts, place);
    bool is_written = write_parts(writer, parts, &inner);
    JS_FreeValue(ctx, parts);
    return is_written;
}

static bool inherits(JSContext *ctx, const JSObject *object, JSClassID class)
{
    while ((object = object->shape->proto))
        if (object == JS_VALUE_GET_OBJ(ctx->class_proto[class]))
            return true;
    return false;
}

/* An ordinary object, which may be a URLSearchParams or inherit from Error. */
static bool write_instance(Writer *writer, JSValueConst value, const Place *place)
{
    JSContext *ctx = writer->ctx;
    JSObject *object = JS_VALUE_GET_OBJ(value);
    if (object->shape->proto != JS_VALUE_GET_OBJ(ctx->class_proto[JS_CLASS_OBJECT])) {
        int has_text = JS_HasProperty(ctx, value, as_data_atom);
        if (has_text < 0)
            return false;
        if (has_text) { /* A URLSearchParams, since a URL has `toJSON`. */
            if (is_argument(writer, place))
                write_head(writer, CBOR_TAG, TAG_SEARCH_PARAMS);
            return write_text(writer, JS_Invoke(ctx, value, as_data_atom, 0, NULL), place);
        }
        if (inherits(ctx, object, JS_CLASS_ERROR))
            return write_container(writer, value, place, "errorFields", write_properties);
    }
    return write_container(writer, value, place, NULL, write_properties);
}

static bool write_reference(Writer *writer, JSValueConst value, const Place *place)
{
    uintptr_t packed = (uintptr_t)JS_VALUE_GET_OBJ(value)->u.opaque;
    uint32_t number = packed >> 2, kind = packed & 3;
    if (kind == REFERENCE_DATA_OBJECT)
        return write_container(writer, value, place, NULL, write_properties);
    if (writer->is_data_only && kind != REFERENCE_BLOB)
        return refuse(writer, kind == REFERENCE_HANDLE ? "handle" : "object", place);
    write_head(writer, CBOR_TAG, TAG_REFERENCE);
    return write_head(writer, CBOR_UINT, number);
}

static bool write_object(Writer *writer, JSValueConst value, const Place *place)
{
    JSContext *ctx = writer->ctx;
    JSObject *object = JS_VALUE_GET_OBJ(value);
    switch (object->class_id) {
    case JS_CLASS_OBJECT:
        return write_instance(writer, value, place);
    case JS_CLASS_ARRAY:
        return write_container(writer, value, place, NULL, write_list);
    case JS_CLASS_ARGUMENTS:
    case JS_CLASS_MAPPED_ARGUMENTS:
        return write_container(writer, value, place, NULL, write_properties);
    case JS_CLASS_SET:
        return write_container(writer, value, place, "setItems", write_list);
    case JS_CLASS_MAP:
        return write_container(writer, value, place, "mapEntries", write_entries);
    case JS_CLASS_ERROR:
    case JS_CLASS_DOM_EXCEPTION:
        return write_container(writer, value, place, "errorFields", write_properties);
    case JS_CLASS_DATE:
        if (JS_VALUE_IS_NAN(object->u.object_data))
            return refuse(writer, "date", place);
        return write_text(writer, call_hook(ctx, "dateText", 1, &value), place);
    case JS_CLASS_STRING:
    case JS_CLASS_NUMBER:
    case JS_CLASS_BOOLEAN:
    case JS_CLASS_BIG_INT:
    case JS_CLASS_SYMBOL:
        return write_value(writer, object->u.object_data, place);
    case JS_CLASS_RAWJSON:
        return write_owned(writer, call_hook(ctx, "rawValue", 1, &value), place);
    case JS_CLASS_ARRAY_BUFFER:
    case JS_CLASS_SHARED_ARRAY_BUFFER:
    case JS_CLASS_UINT8_ARRAY:
    case JS_CLASS_UINT8C_ARRAY:
    case JS_CLASS_DATAVIEW:
        return write_bytes(writer, object, place);
    case JS_CLASS_PROMISE:
        return refuse(writer, "promise", place);
    case JS_CLASS_REGEXP:
        return refuse(writer, "regexp", place);
    case JS_CLASS_ITERATOR ... JS_CLASS_GENERATOR:
        return refuse(writer, "iterator", place);
    }
    if (object->class_id == reference_class)
        return write_reference(writer, value, place);
    if (is_binary(object->class_id)) { /* A typed array of numbers, such as a Float64Array. */
        if (is_argument(writer, place) || typed_array_is_oob(object))
            return write_bytes(writer, object, place);
        return write_container(writer, value, place, NULL, write_list);
    }
    if (JS_IsFunction(ctx, value))
        return refuse(writer, "function", place);
    if (object->class_id != JS_CLASS_PROXY)
        return refuse_with(writer, call_hook(ctx, "notData", 1, &value), place);
    int is_list = js_is_array(ctx, value);
    return is_list >= 0
           && write_container(writer, value, place, NULL, is_list ? write_list : write_properties);
}

static bool write_value(Writer *writer, JSValueConst value, const Place *place)
{
    if (!count_value(writer, place))
        return false;
    switch (JS_VALUE_GET_NORM_TAG(value)) {
    case JS_TAG_INT:
    case JS_TAG_SHORT_BIG_INT:
        return write_integer(writer, JS_VALUE_GET_INT(value));
    case JS_TAG_FLOAT64: {
        double number = JS_VALUE_GET_FLOAT64(value);
        if (fabs(number) <= EXACT_INTEGER_MAX && number == trunc(number))
            return write_integer(writer, number);
        if (!isfinite(number))
            return refuse(writer, isnan(number) ? "nan" : number > 0 ? "infinity" : "-infinity", place);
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
    bool is_written = write_container(&writer, message, NULL, NULL, write_list);
    if (is_written)
        ask(MAIL_MESSAGE, writer.bytes, writer.size);
    heap_give(writer.bytes);
    return is_written ? receive(ctx) : JS_EXCEPTION;
}
