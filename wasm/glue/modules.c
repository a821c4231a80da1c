/* ES modules. QuickJS links and evaluates them, and prelude/modules.js finds what they import. */

static JSModuleDef *module_of(JSValueConst handle)
{
    if (JS_VALUE_GET_TAG(handle) != JS_TAG_MODULE)
        __builtin_trap();
    return JS_VALUE_GET_PTR(handle);
}

static void push(JSContext *ctx, JSValueConst list, JSValue item)
{
    JS_DefinePropertyValueUint32(ctx, list, JS_VALUE_GET_OBJ(list)->u.array.count, item, JS_PROP_C_W_E);
}

/* Declares each of `names` as a variable, unless the module has declared it itself. */
static void declare_names(JSContext *ctx, JSFunctionDef *function, JSObject *names)
{
    for (uint32_t i = 0; i < names->u.array.count; i++) {
        JSAtom name = JS_ValueToAtom(ctx, names->u.array.u.values[i]);
        if (!find_global_var(function, name) && find_closure_var(ctx, function, name) < 0)
            add_closure_var(ctx, function, JS_CLOSURE_MODULE_DECL, 0, name, false, false, JS_VAR_NORMAL);
        JS_FreeAtom(ctx, name);
    }
}

/* As with a function's parameters, a `var` of the same name starts with the value too. */
static void set_names(JSContext *ctx, JSModuleDef *module, JSObject *names, JSValueConst values)
{
    JSObject *function = JS_VALUE_GET_OBJ(module->func_obj);
    JSFunctionBytecode *code = function->u.func.function_bytecode;
    for (uint32_t i = 0; i < names->u.array.count; i++) {
        JSAtom name = JS_ValueToAtom(ctx, names->u.array.u.values[i]);
        for (int j = 0; j < code->closure_var_count; j++) {
            if (code->closure_var[j].var_name == name && !code->closure_var[j].is_lexical)
                set_value(ctx, function->u.func.var_refs[j]->pvalue, JS_GetPropertyUint32(ctx, values, i));
        }
        JS_FreeAtom(ctx, name);
    }
}

/* [specifier, attributes, the names taken from it, whether `export *` takes the rest] for each request. */
static JSValue requests_of(JSContext *ctx, JSModuleDef *module)
{
    JSValue list = JS_NewArray(ctx);
    for (int i = 0; i < module->req_module_entries_count; i++) {
        JSReqModuleEntry *entry = &module->req_module_entries[i];
        JSValue parts[] = { JS_AtomToString(ctx, entry->module_name), js_dup(entry->attributes),
                            JS_NewArray(ctx), JS_FALSE };
        push(ctx, list, JS_NewArrayFrom(ctx, countof(parts), parts));
    }
#define PART(request, n) JS_VALUE_GET_OBJ(JS_VALUE_GET_OBJ(list)->u.array.u.values[request])->u.array.u.values[n]
    for (int i = 0; i < module->import_entries_count; i++) {
        JSImportEntry *entry = &module->import_entries[i];
        push(ctx, PART(entry->req_module_idx, 2), JS_AtomToString(ctx, entry->import_name));
    }
    for (int i = 0; i < module->export_entries_count; i++) {
        JSExportEntry *entry = &module->export_entries[i];
        if (entry->export_type == JS_EXPORT_TYPE_INDIRECT)
            push(ctx, PART(entry->u.req_module_idx, 2), JS_AtomToString(ctx, entry->local_name));
    }
    for (int i = 0; i < module->star_export_entries_count; i++)
        PART(module->star_export_entries[i].req_module_idx, 3) = JS_TRUE;
#undef PART
    return list;
}

static JSValue compile_module(JSContext *ctx, const char *source, size_t size, const char *path,
                              JSObject *names, JSValueConst values, bool may_return)
{
    JSParseState state;
    js_parse_init(ctx, &state, source, size, path, 1);
    skip_shebang(&state.buf_ptr, state.buf_end);
    JSFunctionDef *function = js_new_function_def(ctx, NULL, true, false, path, 1, 1);
    JSModuleDef *module = function->module = js_new_module_def(ctx, JS_NewAtom(ctx, path));
    state.cur_func = function;
    state.is_module = true;
    function->eval_type = JS_EVAL_TYPE_MODULE;
    function->func_kind = JS_FUNC_ASYNC;
    function->is_strict_mode = function->in_function_body = true;
    function->has_this_binding = function->arguments_allowed = true;
    function->may_return = may_return;
    push_scope(&state);
    function->body_scope = function->scope_level;
    if (js_parse_program(&state)) {
        free_token(&state, &state.token);
        js_free_function_def(ctx, function);
        js_free_module_def(ctx, module);
        return JS_EXCEPTION;
    }
    bool returns = function->has_return;
    module->has_tla = function->has_await || returns; /* What it returns may be a promise. */
    declare_names(ctx, function, names);
    module->func_obj = js_create_function(ctx, function);
    if (JS_IsException(module->func_obj) || js_create_module_bytecode_function(ctx, module)) {
        js_free_module_def(ctx, module);
        return JS_EXCEPTION;
    }
    module->func_created = true;
    set_names(ctx, module, names, values);

    JSValue exported = JS_NewArray(ctx);
    for (int i = 0; i < module->export_entries_count; i++)
        push(ctx, exported, JS_AtomToString(ctx, module->export_entries[i].export_name));
    JSValue parts[] = { JS_NewModuleValue(ctx, module), requests_of(ctx, module), exported,
                        js_bool(module->has_tla), js_bool(returns) };
    return JS_NewArrayFrom(ctx, countof(parts), parts);
}

/* compileModule(source, path, names, their values, mayReturn):
 * [handle, requests, exported names, whether it is asynchronous, whether it has a `return`] */
NATIVE(native_compile_module)
{
    size_t size;
    const char *source = JS_ToCStringLen(ctx, &size, args[0]), *path = JS_ToCString(ctx, args[1]);
    JSValue module = JS_EXCEPTION;
    if (source && path)
        module = compile_module(ctx, source, size, path, JS_VALUE_GET_OBJ(args[2]), args[3], JS_ToBool(ctx, args[4]));
    JS_FreeCString(ctx, source);
    JS_FreeCString(ctx, path);
    return module;
}

static int evaluate_synthetic(JSContext *ctx, JSModuleDef *module)
{
    JSValue values = JS_Call(ctx, module->private_value, JS_UNDEFINED, 0, NULL);
    if (JS_IsException(values))
        return -1;
    for (int i = 0; i < module->export_entries_count; i++)
        set_value(ctx, module->export_entries[i].u.local.var_ref->pvalue, JS_GetPropertyUint32(ctx, values, i));
    JS_FreeValue(ctx, values);
    return 0;
}

/* syntheticModule(name, exported names, namespace, evaluate): `evaluate` gives a value for each name. */
NATIVE(native_synthetic_module)
{
    JSModuleDef *module = js_new_module_def(ctx, JS_ValueToAtom(ctx, args[0]));
    module->init_func = evaluate_synthetic;
    module->module_ns = js_dup(args[2]);
    module->private_value = js_dup(args[3]);
    JSObject *names = JS_VALUE_GET_OBJ(args[1]);
    for (uint32_t i = 0; i < names->u.array.count; i++) {
        JSAtom name = JS_ValueToAtom(ctx, names->u.array.u.values[i]);
        JSExportEntry *entry = add_export_entry2(ctx, NULL, module, JS_ATOM_NULL, name, JS_EXPORT_TYPE_LOCAL);
        JS_FreeAtom(ctx, name);
        if (!entry)
            return JS_EXCEPTION;
        entry->u.local.var_ref = js_create_module_var(ctx, true);
    }
    module->func_created = true;
    return JS_NewModuleValue(ctx, module);
}

/* answerRequest(handle, the index of one of its requests, the handle of the module that it means) */
NATIVE(native_answer_request)
{
    module_of(args[0])->req_module_entries[JS_VALUE_GET_INT(args[1])].module = module_of(args[2]);
    return JS_UNDEFINED;
}

/* evaluateModule(handle): a promise. Every request in its graph must have been answered. */
NATIVE(native_evaluate_module) { return JS_EvalFunction(ctx, JS_NewModuleValue(ctx, module_of(args[0]))); }

NATIVE(native_namespace_of) { return JS_GetModuleNamespace(ctx, module_of(args[0])); }

/* statusOf(handle): a JSModuleStatus. */
NATIVE(native_status_of) { return js_int32(module_of(args[0])->status); }

/* outcomeOf(handle): gives what the module returned, or throws what it threw. */
NATIVE(native_outcome_of)
{
    JSModuleDef *module = module_of(args[0]);
    return module->eval_has_exception ? JS_Throw(ctx, js_dup(module->eval_exception)) : js_dup(module->private_value);
}

static JSValue import_meta_of(JSContext *ctx, JSAtom file)
{
    JSValue path = JS_AtomToString(ctx, file), meta = call_hook(ctx, "importMeta", 1, &path);
    JS_FreeValue(ctx, path);
    JS_FreeAtom(ctx, file);
    return meta;
}

/* `import()`. The token holds the `resolve` and `reject` of its promise. */
static void import_later(JSContext *ctx, const char *from, const char *specifier, JSValue token,
                         JSValueConst attributes, void *_)
{
    JSValue args[] = { JS_NewString(ctx, from), JS_NewString(ctx, specifier), attributes, token };
    JS_FreeValue(ctx, call_hook(ctx, "importLater", countof(args), args));
    JS_FreeValue(ctx, args[0]);
    JS_FreeValue(ctx, args[1]);
    JS_FreeValue(ctx, token);
}

static const JSCFunctionListEntry module_natives[] = {
    JS_CFUNC_DEF("answerRequest", 3, native_answer_request),
    JS_CFUNC_DEF("compileModule", 5, native_compile_module),
    JS_CFUNC_DEF("evaluateModule", 1, native_evaluate_module),
    JS_CFUNC_DEF("namespaceOf", 1, native_namespace_of),
    JS_CFUNC_DEF("outcomeOf", 1, native_outcome_of),
    JS_CFUNC_DEF("statusOf", 1, native_status_of),
    JS_CFUNC_DEF("syntheticModule", 4, native_synthetic_module),
};

static void add_modules(JSContext *ctx)
{
    JS_SetPropertyFunctionList(ctx, shared, module_natives, countof(module_natives));
    JS_SetDynamicImportFunc(ctx->rt, import_later, NULL);
}
