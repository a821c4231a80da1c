/* The guest: QuickJS and our glue, as one translation unit so that the glue may use its internals.
 *
 * The host calls `enter` with a task in the mailbox. The guest sends requests, and at last its
 * answer, through its one import, `host`. The prelude gives the messages their meaning.
 */
#include "system.c"

#define force_inline inline __attribute__((always_inline))

#ifdef PLAIN
#include "glue/heap.c"
#include "quickjs.c"
#define compare_bytes memcmp
#define add_letters(ctx)
#else
#include "speed/heap.c"
#include "speed/shortcuts.h"
#include "quickjs.c"
#include "speed/shortcuts.c"
#include "speed/interpreter.c"
#include "speed/json.c"
#endif

#include "decode.c"
#include "encode.c"
#include "natives.c"
#include "bytes.c"
#include "modules.c"

/* QuickJS's limit on the stack. It leaves room for the frames between two of its checks. */
#define STACK_BYTES_MAX (STACK_BYTES - 128 * 1024)

static JSContext *context;

static void *heap_js_calloc(void *_, size_t count, size_t size) { return heap_zeroed(count * size); }
static void *heap_js_malloc(void *_, size_t size) { return heap_take(size); }
static void heap_js_free(void *_, void *block) { heap_give(block); }
static void *heap_js_realloc(void *_, void *block, size_t size) { return heap_resize(block, size); }

static const JSMallocFunctions heap_functions = {
    heap_js_calloc, heap_js_malloc, heap_js_free, heap_js_realloc, heap_size_of,
};

static void track_rejection(JSContext *ctx, JSValueConst promise, JSValueConst reason,
                            bool is_handled, void *_)
{
    JSValueConst args[] = { promise, reason, js_bool(is_handled), ctx->error_back_trace };
    JS_FreeValue(ctx, call_hook(ctx, "rejected", countof(args), args));
}

/* Frees the text that a function and those in it keep for `toString`. The host rewrites the whole
 * snapshot after each job, so every job pays for its size. */
static void drop_source(JSContext *ctx, JSFunctionBytecode *function)
{
    js_free(ctx, function->source);
    function->source = NULL;
    function->source_len = 0;
    for (int i = 0; i < function->cpool_count; i++)
        if (JS_VALUE_GET_TAG(function->cpool[i]) == JS_TAG_FUNCTION_BYTECODE)
            drop_source(ctx, JS_VALUE_GET_PTR(function->cpool[i]));
}

/* Runs once, at build time, on the prelude's files, each ended by a NUL.
 * Gives the text of an error, or NULL. */
__attribute__((export_name("initialize"))) const char *initialize(const char *prelude, size_t size)
{
    JSRuntime *rt = JS_NewRuntime2(&heap_functions, NULL);
    JSContext *ctx = context = JS_NewContext(rt);
    JS_SetMaxStackSize(rt, STACK_BYTES_MAX);
    JS_SetHostPromiseRejectionTracker(rt, track_rejection, NULL);
    add_letters(ctx);
    add_natives(ctx);
    JS_SetPropertyFunctionList(ctx, shared, byte_natives, countof(byte_natives));
    add_modules(ctx);

    JSValue names = JS_ParseJSON(ctx, "[\"corbie\"]", 10, "");
    for (const char *file = prelude; file < prelude + size; file += strlen(file) + 1) {
        JSValue body = compile_body(ctx, file, strlen(file), "<corbie>", names, false, true);
        if (!JS_IsException(body))
            drop_source(ctx, JS_VALUE_GET_OBJ(body)->u.func.function_bytecode);
        if (JS_IsException(body) || JS_IsException(JS_CallFree(ctx, body, JS_UNDEFINED, 1, &shared)))
            return JS_ToCString(ctx, JS_GetException(ctx));
    }
    JS_RunGC(rt);
    JS_SetGCThreshold(rt, rt->malloc_state.malloc_size + (1 << 20)); /* A short job never pays for a collection. */
    return NULL;
}

__attribute__((export_name("heap_end"))) void *get_heap_end(void) { return heap_top; }

__attribute__((export_name("mailbox"))) void *get_mailbox(void) { return &mailbox; }

__attribute__((export_name("enter"))) void enter(void)
{
    JSValue task = receive(context);
    if (JS_IsException(task) || JS_IsException(call_hook(context, "perform", 1, &task)))
        __builtin_trap();
    JS_FreeValue(context, task);
}
