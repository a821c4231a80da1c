/* The functions that the prelude cannot write in JavaScript. Scripts never see them. */

#define NATIVE(name) static JSValue name(JSContext *ctx, JSValueConst this, int count, JSValueConst *args)

/* Compiles the body of a function. No text is wrapped around it, so lines and columns are
 * the file's own and there is no wrapper to escape. */
static JSValue compile_body(JSContext *ctx, const char *source, size_t size, const char *path,
                            JSValueConst names, bool is_async, bool is_strict)
{
    JSParseState state;
    js_parse_init(ctx, &state, source, size, path, 1);
    skip_shebang(&state.buf_ptr, state.buf_end);
    JSFunctionDef *function = js_new_function_def(ctx, NULL, false, false, path, 1, 1);
    if (!function)
        return JS_EXCEPTION;
    state.cur_func = function;
    state.is_module = true; /* Otherwise the last statement's value would be returned, as by eval. */
    state.allow_html_comments = function->new_target_allowed = true;
    function->eval_type = JS_EVAL_TYPE_INDIRECT;
    function->func_type = JS_PARSE_FUNC_EXPR;
    function->func_kind = is_async ? JS_FUNC_ASYNC : JS_FUNC_NORMAL;
    function->is_strict_mode = is_strict;
    function->in_function_body = function->has_this_binding = true;
    function->has_arguments_binding = function->arguments_allowed = true;
    function->has_simple_parameter_list = true;
    JSObject *list = JS_VALUE_GET_OBJ(names);
    for (uint32_t i = 0; i < list->u.array.count; i++) {
        JSAtom name = JS_ValueToAtom(ctx, list->u.array.u.values[i]);
        add_arg(ctx, function, name);
        JS_FreeAtom(ctx, name);
    }
    push_scope(&state);
    function->body_scope = function->scope_level;
    if (js_parse_program(&state)) {
        free_token(&state, &state.token);
        js_free_function_def(ctx, function);
        return JS_EXCEPTION;
    }
    JSValue bytecode = js_create_function(ctx, function);
    return JS_IsException(bytecode) ? bytecode : js_closure(ctx, bytecode, NULL, NULL);
}

/* compile(source, path, parameter names, mayAwait, isSloppy) */
NATIVE(native_compile)
{
    size_t size;
    const char *source = JS_ToCStringLen(ctx, &size, args[0]), *path = JS_ToCString(ctx, args[1]);
    JSValue function = JS_EXCEPTION;
    if (source && path) {
        bool is_async = JS_ToBool(ctx, args[3]) && memmem(source, size, "await", strlen("await"));
        function = compile_body(ctx, source, size, path, args[2], is_async, !JS_ToBool(ctx, args[4]));
    }
    JS_FreeCString(ctx, source);
    JS_FreeCString(ctx, path);
    return function;
}

/* request(message), and requestData(message), which lets no handle or host object through. */
NATIVE(native_request) { return request(ctx, args[0], false); }
NATIVE(native_request_data) { return request(ctx, args[0], true); }

/* reference(prototype, number, kind) */
NATIVE(native_reference)
{
    JSValue reference = JS_NewObjectProtoClass(ctx, args[0], reference_class);
    JS_SetOpaque(reference, (void *)(JS_VALUE_GET_INT(args[1]) << 2 | JS_VALUE_GET_INT(args[2])));
    return reference;
}

/* copy(model, number): a reference with the shape of `model`, whose properties must all be accessors. */
NATIVE(native_copy)
{
    JSObject *model = JS_VALUE_GET_OBJ(args[0]);
    for (int i = 0; i < model->shape->prop_count; i++) {
        JS_REF_COUNT(model->prop[i].u.getset.getter)++;
        JS_REF_COUNT(model->prop[i].u.getset.setter)++;
    }
    JSValue copy = JS_NewObjectFromShape(ctx, js_dup_shape(model->shape), reference_class, model->prop);
    JS_SetOpaque(copy, (void *)(JS_VALUE_GET_INT(args[1]) << 2 | ((uintptr_t)model->u.opaque & 3)));
    return copy;
}

/* numberOf(value): the number inside a reference, or undefined. */
NATIVE(native_number_of)
{
    if (JS_GetClassID(args[0]) != reference_class)
        return JS_UNDEFINED;
    return js_uint32((uintptr_t)JS_GetOpaque(args[0], reference_class) >> 2);
}

/* seed(number): restarts Math.random. SplitMix64 keeps neighbouring seeds apart. */
NATIVE(native_seed)
{
    int64_t seed;
    if (JS_ToInt64Ext(ctx, &seed, args[0]))
        return JS_EXCEPTION;
    uint64_t state = seed + 0x9e3779b97f4a7c15;
    state = (state ^ state >> 30) * 0xbf58476d1ce4e5b9;
    state = (state ^ state >> 27) * 0x94d049bb133111eb;
    ctx->random_state = (state ^ state >> 31) | 1;
    return JS_UNDEFINED;
}

/* runJobs(): runs promise reactions until none is left. */
NATIVE(native_run_jobs)
{
    JSContext *_;
    int ran;
    while ((ran = JS_ExecutePendingJob(ctx->rt, &_)) > 0) {}
    return ran < 0 ? JS_EXCEPTION : JS_UNDEFINED;
}

NATIVE(native_is_promise) { return js_bool(JS_IsPromise(args[0])); }

/* attempt(f): undefined, or [what f threw, its stack trace]. `catch` gives no trace for a string. */
NATIVE(native_attempt)
{
    JSValue result = JS_Call(ctx, args[0], JS_UNDEFINED, 0, NULL);
    if (!JS_IsException(result)) {
        JS_FreeValue(ctx, result);
        return JS_UNDEFINED;
    }
    JSValue thrown[] = { JS_GetException(ctx), ctx->error_back_trace };
    ctx->error_back_trace = JS_UNDEFINED;
    return JS_NewArrayFrom(ctx, countof(thrown), thrown);
}

/* prototypes(): of every built-in class, including those that cannot be reached from a global. */
NATIVE(native_prototypes)
{
    return js_create_array(ctx, ctx->rt->class_count, ctx->class_proto);
}

/* utf8(text) */
NATIVE(native_utf8)
{
    JSValue text = JS_ToString(ctx, args[0]);
    if (JS_IsException(text))
        return text;
    JSValue size = js_uint32(to_utf8(JS_VALUE_GET_STRING(text), NULL));
    JSValue bytes = JS_NewTypedArray(ctx, 1, (JSValue[]){ size, JS_UNDEFINED, JS_UNDEFINED },
                                     JS_TYPED_ARRAY_UINT8);
    if (!JS_IsException(bytes))
        to_utf8(JS_VALUE_GET_STRING(text), JS_VALUE_GET_OBJ(bytes)->u.array.u.uint8_ptr);
    JS_FreeValue(ctx, text);
    return bytes;
}

/* Where each ASCII character sorts in Unicode's default order. Both cases share a place. */
static uint8_t ascii_places[128];

/* collate(a, b): letters first, and then lower case before upper. */
NATIVE(native_collate)
{
    JSValue left = JS_ToString(ctx, args[0]), right = JS_ToString(ctx, args[1]);
    if (JS_IsException(left) || JS_IsException(right))
        return JS_EXCEPTION;
    JSString *a = JS_VALUE_GET_STRING(left), *b = JS_VALUE_GET_STRING(right);
    int order = 0, case_order = 0;
    for (uint32_t i = 0; !order && i < a->len && i < b->len; i++) {
        int x = string_get(a, i), y = string_get(b, i);
        order = (x < 128 ? ascii_places[x] : x) - (y < 128 ? ascii_places[y] : y);
        case_order = case_order ?: y - x;
    }
    order = order ?: (int)a->len - (int)b->len ?: case_order;
    JS_FreeValues(ctx, left, right);
    return js_int32((order > 0) - (order < 0));
}

/* Throws for a call of what is not a function. The message is QuickJS's if the prelude gives none. */
static JSValue throw_not_callable(JSContext *ctx, JSValueConst receiver)
{
    JSValue message = call_hook(ctx, "notCallable", 1, &receiver);
    JS_ThrowTypeErrorNotAFunction(ctx);
    if (JS_IsString(message) && JS_IsObject(ctx->rt->current_exception))
        JS_DefinePropertyValue(ctx, ctx->rt->current_exception, JS_ATOM_message, message,
                               JS_PROP_WRITABLE | JS_PROP_CONFIGURABLE);
    else
        JS_FreeValue(ctx, message);
    return JS_EXCEPTION;
}

/* The global object's prototype. It finds a plugin for any global name that is not defined. */
static int find_global(JSContext *ctx, JSPropertyDescriptor *found, JSValueConst _, JSAtom atom)
{
    JSValue name = JS_AtomToValue(ctx, atom);
    JSValue plugin = JS_IsString(name) ? call_hook(ctx, "findPlugin", 1, &name) : JS_UNDEFINED;
    JS_FreeValue(ctx, name);
    if (!JS_IsObject(plugin))
        return JS_IsException(plugin) ? -1 : false;
    if (found)
        *found = (JSPropertyDescriptor){ JS_PROP_C_W_E, plugin, JS_UNDEFINED, JS_UNDEFINED };
    else
        JS_FreeValue(ctx, plugin);
    return true;
}

static const JSCFunctionListEntry natives[] = {
    JS_CFUNC_DEF("attempt", 1, native_attempt),
    JS_CFUNC_DEF("collate", 2, native_collate),
    JS_CFUNC_DEF("compile", 5, native_compile),
    JS_CFUNC_DEF("copy", 2, native_copy),
    JS_CFUNC_DEF("isPromise", 1, native_is_promise),
    JS_CFUNC_DEF("numberOf", 1, native_number_of),
    JS_CFUNC_DEF("prototypes", 0, native_prototypes),
    JS_CFUNC_DEF("reference", 3, native_reference),
    JS_CFUNC_DEF("request", 1, native_request),
    JS_CFUNC_DEF("requestData", 1, native_request_data),
    JS_CFUNC_DEF("runJobs", 0, native_run_jobs),
    JS_CFUNC_DEF("seed", 1, native_seed),
    JS_CFUNC_DEF("utf8", 1, native_utf8),
    JS_PROP_INT32_DEF("NESTING_MAX", NESTING_MAX, 0),
    JS_PROP_INT32_DEF("WHOLE_BYTES_MAX", WHOLE_BYTES_MAX, 0),
};

static void add_natives(JSContext *ctx)
{
    static JSClassExoticMethods finder = { .get_own_property = find_global };
    JSClassID finder_class = 0;
    JS_NewClass(ctx->rt, JS_NewClassID(ctx->rt, &finder_class),
                &(JSClassDef){ "Object", .exotic = &finder });
    JS_NewClass(ctx->rt, JS_NewClassID(ctx->rt, &reference_class), &(JSClassDef){ "Object" });

    shared = JS_NewObjectProto(ctx, JS_NULL);
    JS_SetPropertyFunctionList(ctx, shared, natives, countof(natives));
    JS_SetPropertyStr(ctx, shared, "pluginFinder",
                      JS_NewObjectProtoClass(ctx, ctx->class_proto[JS_CLASS_OBJECT], finder_class));
    JSValue as_data = JS_NewSymbol(ctx, "as data", false);
    as_data_atom = JS_ValueToAtom(ctx, as_data);
    JS_SetPropertyStr(ctx, shared, "asData", as_data);
    json_atom = JS_NewAtom(ctx, "json");

    const char *order = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789"
                        "abcdefghijklmnopqrstuvwxyz";
    for (int i = 0; order[i]; i++)
        ascii_places[(int)order[i]] = i + 1;
    for (int letter = 'A'; letter <= 'Z'; letter++)
        ascii_places[letter] = ascii_places[letter - 'A' + 'a'];
}
