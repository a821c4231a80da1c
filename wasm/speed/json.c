/* Fast paths of JSON.parse and JSON.stringify, for shortcuts.patch. */

#define EXACT_DIGITS_MAX 15 /* A number of this many digits is exact as a double. */
#define PLAIN_DEPTH_MAX 64  /* Anything deeper is left to QuickJS, which detects cycles. */

/* The text is known to be a JSON number. */
static JSValue json_number(const uint8_t *start, const uint8_t *end)
{
    bool is_negative = *start == '-';
    const uint8_t *at = start + is_negative;
    if (end - at <= EXACT_DIGITS_MAX) {
        int64_t digits = 0, scale = 1;
        for (; is_digit(*at); at++)
            digits = digits * 10 + *at - '0';
        if (at < end && *at == '.')
            for (at++; is_digit(*at); at++, scale *= 10)
                digits = digits * 10 + *at - '0';
        if (at == end)
            return js_number((is_negative ? -(double)digits : digits) / scale);
    }
    JSATODTempMem scratch;
    return js_number(js_atod((const char *)start, NULL, 10, 0, &scratch));
}

static force_inline void put_character(StringBuffer *out, uint8_t character)
{
    if (likely(out->len < out->size && !out->is_wide_char))
        ((uint8_t *)(out->str + 1))[out->len++] = character;
    else
        string_buffer_putc8(out, character);
}

static void put_quoted(StringBuffer *out, JSString *text)
{
    if (!text->is_wide_char && !out->is_wide_char && out->size - out->len >= (int)text->len + 2) {
        uint8_t *from = str8(text), *to = (uint8_t *)(out->str + 1) + out->len;
        uint32_t at = 0, size = text->len;
        for (; at < size && from[at] >= ' ' && from[at] != '"' && from[at] != '\\'; at++)
            to[at + 1] = from[at];
        if (at == size) {
            to[0] = to[size + 1] = '"';
            out->len += size + 2;
            return;
        }
    }
    JSValue quoted = JS_ToQuotedString(out->ctx, JS_MKPTR(JS_TAG_STRING, text));
    if (JS_IsException(quoted))
        string_buffer_set_error(out);
    string_buffer_concat_value_free(out, quoted);
}

static bool write_plain_members(StringBuffer *out, JSObject *object, int depth)
{
    JSShapeProperty *entry = get_shape_prop(object->shape);
    char separator = '{';
    for (int i = 0; i < object->shape->prop_count; i++, entry++) {
        if (entry->atom == JS_ATOM_NULL || !(entry->flags & JS_PROP_ENUMERABLE))
            continue;
        if (entry->flags & JS_PROP_TMASK || __JS_AtomIsTaggedInt(entry->atom))
            return false;
        JSString *name = out->ctx->rt->atom_array[entry->atom];
        if (name->atom_type != JS_ATOM_TYPE_STRING || JS_IsUndefined(object->prop[i].u.value))
            continue;
        if (name->len == 10 && is_digit(string_get(name, 0))) /* An index past 2^31 sorts first. */
            return false;
        put_character(out, separator);
        put_quoted(out, name);
        put_character(out, ':');
        if (!write_plain_json(out, object->prop[i].u.value, depth))
            return false;
        separator = ',';
    }
    if (separator == '{')
        put_character(out, '{');
    put_character(out, '}');
    return true;
}

static bool write_plain_items(StringBuffer *out, JSObject *array, int depth)
{
    if (!array->fast_array || array->prop[0].u.value != js_int32(array->u.array.count))
        return false;
    put_character(out, '[');
    for (uint32_t i = 0; i < array->u.array.count; i++) {
        if (i)
            put_character(out, ',');
        if (!write_plain_json(out, array->u.array.u.values[i], depth))
            return false;
    }
    put_character(out, ']');
    return true;
}

/* Writes compact JSON, or returns false at anything that could run code, such as a getter or
 * `toJSON`. It has no side effects, so QuickJS can then start over. */
static bool write_plain_json(StringBuffer *out, JSValueConst value, int depth)
{
    switch (JS_VALUE_GET_NORM_TAG(value)) {
    case JS_TAG_STRING:
        put_quoted(out, JS_VALUE_GET_STRING(value));
        return true;
    case JS_TAG_STRING_ROPE:
        return !string_buffer_concat_value_free(out, JS_ToQuotedString(out->ctx, value));
    case JS_TAG_FLOAT64:
        if (!isfinite(JS_VALUE_GET_FLOAT64(value)))
            value = JS_NULL;
        [[fallthrough]];
    case JS_TAG_INT:
    case JS_TAG_BOOL:
    case JS_TAG_NULL:
        return !string_buffer_concat_value(out, value);
    case JS_TAG_OBJECT: {
        JSObject *object = JS_VALUE_GET_OBJ(value);
        JSValue *to_json = field_slot(out->ctx, value, JS_ATOM_toJSON);
        if (depth == PLAIN_DEPTH_MAX || !to_json || JS_IsObject(*to_json) || out->error_status)
            return false;
        if (object->class_id == JS_CLASS_ARRAY)
            return write_plain_items(out, object, depth + 1);
        return object->class_id == JS_CLASS_OBJECT && write_plain_members(out, object, depth + 1);
    }
    }
    return false;
}
