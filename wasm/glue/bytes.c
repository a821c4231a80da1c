/* Natives for Buffer. Every argument that is bytes must be a Uint8Array. */

static bool get_bytes(JSContext *ctx, JSValueConst array, uint8_t **bytes, size_t *size)
{
    *bytes = JS_GetUint8Array(ctx, size, array);
    if (!*bytes && JS_HasException(ctx))
        return false;
    /* The size that QuickJS gave is stale for an array that tracks a resized buffer. */
    *size = JS_VALUE_GET_OBJ(array)->u.array.count;
    return true;
}

/* unitsToText(bytes, isWide): a character for each byte, or for each little-endian pair. */
NATIVE(native_units_to_text)
{
    uint8_t *bytes;
    size_t size;
    if (!get_bytes(ctx, args[0], &bytes, &size))
        return JS_EXCEPTION;
    bool is_wide = JS_ToBool(ctx, args[1]);
    size_t length = size >> is_wide;
    if (length > JS_STRING_LEN_MAX)
        return JS_ThrowRangeError(ctx, "invalid string length");
    if (!length)
        return js_empty_string(ctx->rt);
    JSString *text = js_alloc_string(ctx, length, is_wide);
    if (!text)
        return JS_EXCEPTION;
    memcpy(is_wide ? (void *)str16(text) : str8(text), bytes, length << is_wide);
    if (!is_wide)
        str8(text)[length] = '\0';
    return JS_MKPTR(JS_TAG_STRING, text);
}

/* textToUnits(text, isWide): the low byte of each UTF-16 unit, or both in little-endian order. */
NATIVE(native_text_to_units)
{
    JSValue flat = JS_ToString(ctx, args[0]);
    if (JS_IsException(flat))
        return flat;
    JSString *text = JS_VALUE_GET_STRING(flat);
    bool is_wide = JS_ToBool(ctx, args[1]);
    JSValue size = js_uint32((uint32_t)text->len << is_wide);
    JSValue bytes = JS_NewTypedArray(ctx, 1, (JSValue[]){ size, JS_UNDEFINED, JS_UNDEFINED },
                                     JS_TYPED_ARRAY_UINT8);
    if (!JS_IsException(bytes)) {
        uint8_t *out = JS_VALUE_GET_OBJ(bytes)->u.array.u.uint8_ptr;
        for (uint32_t i = 0; i < text->len; i++) {
            int unit = string_get(text, i);
            *out++ = unit;
            if (is_wide)
                *out++ = unit >> 8;
        }
    }
    JS_FreeValue(ctx, flat);
    return bytes;
}

/* isAscii(bytes) */
NATIVE(native_is_ascii)
{
    uint8_t *bytes;
    size_t size, at = 0;
    if (!get_bytes(ctx, args[0], &bytes, &size))
        return JS_EXCEPTION;
    while (at + 8 <= size && !(get_u64(bytes + at) & 0x8080808080808080))
        at += 8;
    while (at < size && bytes[at] < 0x80)
        at++;
    return js_bool(at == size);
}

/* compareBytes(a, b): -1, 0 or 1. */
NATIVE(native_compare_bytes)
{
    uint8_t *a, *b;
    size_t a_size, b_size;
    if (!get_bytes(ctx, args[0], &a, &a_size) || !get_bytes(ctx, args[1], &b, &b_size))
        return JS_EXCEPTION;
    int order = memcmp(a, b, a_size < b_size ? a_size : b_size) ?: (a_size > b_size) - (a_size < b_size);
    return js_int32((order > 0) - (order < 0));
}

/* findBytes(bytes, part, from, step): the first of from, from + step... at which `part` is, or -1. */
NATIVE(native_find_bytes)
{
    uint8_t *bytes, *part;
    size_t size, part_size;
    int64_t at, step;
    if (JS_ToInt64(ctx, &at, args[2]) || JS_ToInt64(ctx, &step, args[3])
        || !get_bytes(ctx, args[0], &bytes, &size) || !get_bytes(ctx, args[1], &part, &part_size))
        return JS_EXCEPTION;
    if (step == 1 && at >= 0 && at <= size) { /* In linear time, whatever the bytes. */
        uint8_t *found = memmem(bytes + at, size - at, part, part_size);
        return js_int32(found ? found - bytes : -1);
    }
    for (; at >= 0 && at + part_size <= size; at += step)
        if (!memcmp(bytes + at, part, part_size))
            return js_int32(at);
    return js_int32(-1);
}

static const JSCFunctionListEntry byte_natives[] = {
    JS_CFUNC_DEF("compareBytes", 2, native_compare_bytes),
    JS_CFUNC_DEF("findBytes", 4, native_find_bytes),
    JS_CFUNC_DEF("isAscii", 1, native_is_ascii),
    JS_CFUNC_DEF("textToUnits", 2, native_text_to_units),
    JS_CFUNC_DEF("unitsToText", 2, native_units_to_text),
};
