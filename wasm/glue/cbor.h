/* What the encoder and the decoder share. corbie/sandbox/wire.py repeats the tags. */
#pragma once

enum { CBOR_UINT, CBOR_NEGATIVE, CBOR_BYTES, CBOR_TEXT, CBOR_LIST, CBOR_MAP, CBOR_TAG, CBOR_SIMPLE };
enum { CBOR_FALSE = 20, CBOR_TRUE, CBOR_NULL, CBOR_UNDEFINED, CBOR_HALF = 25, CBOR_DOUBLE = 27 };
enum { TAG_BIGNUM = 2, TAG_NEGATIVE_BIGNUM, TAG_REFERENCE = 6, TAG_ERROR, TAG_DEFERRED, TAG_SEARCH_PARAMS };

#define EXACT_INTEGER_MAX (1ll << 53)

/* The object through which the prelude's files reach the natives and one another. */
static JSValue shared;

static JSValue call_hook(JSContext *ctx, const char *name, int count, JSValueConst *args)
{
    return JS_CallFree(ctx, JS_GetPropertyStr(ctx, shared, name), JS_UNDEFINED, count, args);
}
