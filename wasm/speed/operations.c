/* Fast paths of JavaScript's operations, for interpreter.c.
 *
 * One that returns false, NULL or JS_UNINITIALIZED has changed nothing, and QuickJS handles the case.
 */

static force_inline bool is_number(JSValueConst value)
{
    return JS_VALUE_GET_TAG(value) == JS_TAG_INT || JS_TAG_IS_FLOAT64(JS_VALUE_GET_TAG(value));
}

static force_inline double number_of(JSValueConst number)
{
    return JS_VALUE_GET_TAG(number) == JS_TAG_INT ? (int)number : JS_VALUE_GET_FLOAT64(number);
}

static force_inline JSValue boxed(double number)
{
    uint64_t bits = float64_as_uint64(number) - ((uint64_t)JS_FLOAT64_TAG_ADDEND << 32);
    return likely(number == number) ? bits : JS_NAN;
}

static force_inline bool to_int32(JSValueConst value, int32_t *result)
{
    if (likely(JS_VALUE_GET_TAG(value) == JS_TAG_INT)) {
        *result = value;
        return true;
    }
    if (!is_number(value) || !(fabs(JS_VALUE_GET_FLOAT64(value)) < 0x1p63))
        return false;
    *result = (int64_t)JS_VALUE_GET_FLOAT64(value);
    return true;
}

/* `a % b`, if both are positive whole numbers. */
static force_inline bool remainder_of(JSValueConst a, JSValueConst b, JSValue *result)
{
    if (JS_VALUE_IS_BOTH_INT(a, b) && (int)a >= 0 && (int)b > 0) {
        *result = js_int32((uint32_t)a % (uint32_t)b);
        return true;
    }
    if (!is_number(a) || !is_number(b))
        return false;
    double x = number_of(a), y = number_of(b);
    if (!(x > 0 && x < 0x1p63 && x == trunc(x) && y > 0 && y < 0x1p53 && y == trunc(y)))
        return false;
    *result = js_int64((int64_t)x % (int64_t)y);
    return true;
}

/* 1 if truthy, 0 if falsy, or -1 to leave it to QuickJS. */
static force_inline int truth_of(JSValueConst value)
{
    if (likely((uint32_t)JS_VALUE_GET_TAG(value) <= JS_TAG_UNDEFINED))
        return (int)value != 0;
    if (JS_VALUE_GET_TAG(value) == JS_TAG_STRING)
        return JS_VALUE_GET_STRING(value)->len != 0;
    return JS_IsObject(value) ? 1 : -1;
}

/* `===`, which frees both values. */
static no_inline bool take_and_compare(JSContext *ctx, JSValue a, JSValue b)
{
    bool is_equal;
    if (JS_VALUE_GET_TAG(a) == JS_TAG_STRING && JS_VALUE_GET_TAG(b) == JS_TAG_STRING) {
        JSString *x = JS_VALUE_GET_STRING(a), *y = JS_VALUE_GET_STRING(b);
        is_equal = x == y || (!(x->atom_type == JS_ATOM_TYPE_STRING && y->atom_type == x->atom_type)
                              && js_string_eq(x, y));
    } else {
        is_equal = JS_IsObject(a) ? a == b : js_strict_eq(ctx, a, b);
    }
    JS_FreeValue(ctx, a);
    JS_FreeValue(ctx, b);
    return is_equal;
}

/* An object with another reference, so that dropping this one cannot free it. */
static force_inline bool is_shared_object(JSValueConst value)
{
    return JS_IsObject(value) && JS_REF_COUNT(JS_VALUE_GET_OBJ(value)) > 1;
}

/* The address of an own or inherited data property of an object or a string. */
static force_inline JSValue *field_slot(JSContext *ctx, JSValueConst holder, JSAtom name)
{
    static JSValue absent = JS_UNDEFINED;
    if (unlikely(!JS_IsObject(holder))) {
        if (!JS_IsString(holder) || name == JS_ATOM_length || __JS_AtomIsTaggedInt(name))
            return NULL;
        holder = ctx->class_proto[JS_CLASS_STRING];
    }
    for (JSObject *object = JS_VALUE_GET_OBJ(holder); object; object = object->shape->proto) {
        JSProperty *property;
        JSShapeProperty *entry = find_own_property(&property, object, name);
        if (entry)
            return unlikely(entry->flags & JS_PROP_TMASK) ? NULL : &property->u.value;
        if (object->is_exotic && (object->class_id != JS_CLASS_ARRAY || __JS_AtomIsTaggedInt(name)))
            return NULL;
    }
    return &absent;
}

static force_inline JSValue *global_slot(JSContext *ctx, JSAtom name)
{
    if (JS_VALUE_GET_OBJ(ctx->global_var_obj)->shape->prop_count)
        return NULL;
    JSProperty *property;
    JSShapeProperty *entry = find_own_property(&property, JS_VALUE_GET_OBJ(ctx->global_obj), name);
    return entry && !(entry->flags & JS_PROP_TMASK) ? &property->u.value : NULL;
}

static force_inline JSValue *writable_slot(JSObject *object, JSAtom name)
{
    JSProperty *property;
    JSShapeProperty *entry = find_own_property(&property, object, name);
    int kind = JS_PROP_TMASK | JS_PROP_WRITABLE | JS_PROP_LENGTH;
    return entry && (entry->flags & kind) == JS_PROP_WRITABLE ? &property->u.value : NULL;
}

/* Adds a property for an assignment, unless a prototype has that name or is exotic. */
static no_inline JSValue *assigned_slot(JSContext *ctx, JSObject *object, JSAtom name)
{
    if (object->class_id != JS_CLASS_OBJECT || !object->extensible)
        return NULL;
    for (JSObject *holder = object; holder; holder = holder->shape->proto)
        if (holder->is_exotic || find_own_property1(holder, name))
            return NULL;
    JSProperty *property = add_property(ctx, object, name, JS_PROP_C_W_E);
    property->u.value = JS_UNDEFINED;
    return &property->u.value;
}

static force_inline JSValue length_of(JSValueConst value)
{
    if (JS_VALUE_GET_TAG(value) == JS_TAG_STRING)
        return js_int32(JS_VALUE_GET_STRING(value)->len);
    if (JS_VALUE_GET_TAG(value) == JS_TAG_STRING_ROPE)
        return js_int32(JS_VALUE_GET_STRING_ROPE(value)->len);
    if (!JS_IsObject(value))
        return JS_UNINITIALIZED;
    JSObject *object = JS_VALUE_GET_OBJ(value);
    if (object->class_id == JS_CLASS_ARRAY)
        return object->prop[0].u.value;
    if (!is_typed_array(object->class_id) || !object->u.array.count)
        return JS_UNINITIALIZED;
    for (JSObject *holder = object; holder == object || (holder && !holder->is_exotic);
         holder = holder->shape->proto) {
        JSProperty *property;
        JSShapeProperty *entry = find_own_property(&property, holder, JS_ATOM_length);
        if (!entry)
            continue;
        bool is_accessor = (entry->flags & JS_PROP_TMASK) == JS_PROP_GETSET;
        if (!is_accessor || !is_builtin(property->u.getset.getter, js_typed_array_get_length))
            break;
        return js_int32(object->u.array.count);
    }
    return JS_UNINITIALIZED;
}

static force_inline JSValue item_at(JSValueConst holder, JSValueConst key)
{
    uint32_t index = key;
    if (JS_VALUE_GET_TAG(key) != JS_TAG_INT)
        return JS_UNINITIALIZED;
    if (JS_IsObject(holder)) {
        JSObject *array = JS_VALUE_GET_OBJ(holder);
        if (index >= array->u.array.count) /* Garbage in other classes, which fail below. */
            return JS_UNINITIALIZED;
        if (likely(array->class_id == JS_CLASS_ARRAY))
            return js_dup(array->u.array.u.values[index]);
        switch (array->class_id) {
        case JS_CLASS_UINT8_ARRAY: return js_int32(array->u.array.u.uint8_ptr[index]);
        case JS_CLASS_INT32_ARRAY: return js_int32(array->u.array.u.int32_ptr[index]);
        case JS_CLASS_UINT32_ARRAY: return js_uint32(array->u.array.u.uint32_ptr[index]);
        case JS_CLASS_FLOAT64_ARRAY: return boxed(array->u.array.u.double_ptr[index]);
        }
    } else {
        JSString *text = flat_text(holder);
        if (text && index < text->len && string_get(text, index) < countof(letters))
            return js_dup(letters[string_get(text, index)]);
    }
    return JS_UNINITIALIZED;
}

/* Takes ownership of `value`, and leaves in `replaced` what the caller must free. */
static force_inline bool store_item(JSObject *array, uint32_t index, JSValue value, JSValue *replaced)
{
    if (index >= array->u.array.count)
        return false;
    if (likely(array->class_id == JS_CLASS_ARRAY)) {
        *replaced = array->u.array.u.values[index];
        array->u.array.u.values[index] = value;
        return true;
    }
    if (!is_typed_array(array->class_id) || !is_number(value) || typed_array_is_immutable(array))
        return false;
    *replaced = JS_UNDEFINED;
    int32_t whole;
    if (array->class_id == JS_CLASS_FLOAT64_ARRAY)
        array->u.array.u.double_ptr[index] = number_of(value);
    else if (!to_int32(value, &whole))
        return false;
    else if (array->class_id == JS_CLASS_UINT8_ARRAY)
        array->u.array.u.uint8_ptr[index] = whole;
    else if (array->class_id == JS_CLASS_INT32_ARRAY || array->class_id == JS_CLASS_UINT32_ARRAY)
        array->u.array.u.int32_ptr[index] = whole;
    else
        return false;
    return true;
}

/* The next item of a `for...of` over an array. */
static force_inline JSValue next_item(JSValueConst iterator, JSValueConst next)
{
    if (JS_GetClassID(iterator) != JS_CLASS_ARRAY_ITERATOR || !JS_IsObject(next)
        || !is_builtin(JS_VALUE_GET_OBJ(next), js_array_iterator_next))
        return JS_UNINITIALIZED;
    JSArrayIteratorData *state = JS_VALUE_GET_OBJ(iterator)->u.array_iterator_data;
    if (state->kind != JS_ITERATOR_KIND_VALUE || JS_GetClassID(state->obj) != JS_CLASS_ARRAY)
        return JS_UNINITIALIZED;
    JSObject *array = JS_VALUE_GET_OBJ(state->obj);
    if (state->idx >= array->u.array.count)
        return JS_UNINITIALIZED;
    return js_dup(array->u.array.u.values[state->idx++]);
}

/* Calls the function below `args` on the stack. Unless it throws, frees it, `this` and `args`. */
static force_inline JSValue call_from_stack(JSContext *ctx, JSValue *args, int count, bool has_this)
{
    JSValue this = has_this ? args[-2] : JS_UNDEFINED;
    JSValue result = JS_GetClassID(args[-1]) == JS_CLASS_C_FUNCTION
                         ? call_builtin(args[-1], this, count, args)
                         : JS_CallInternal(ctx, args[-1], this, JS_UNDEFINED, count, args, 0);
    if (!JS_IsException(result))
        for (JSValue *used = args - 1 - has_this; used < args + count; used++)
            JS_FreeValue(ctx, *used);
    return result;
}

static force_inline JSValue leave(JSRunState *run, JSValue *end, JSValue result)
{
    JSRuntime *rt = run->ctx->rt;
    if (unlikely(run->sf->var_ref_count))
        close_var_refs(rt, run->sf);
    for (JSValue *local = run->local_buf; local < end; local++)
        JS_FreeValueRT(rt, *local);
    rt->current_stack_frame = run->sf->prev_frame;
    return result;
}
