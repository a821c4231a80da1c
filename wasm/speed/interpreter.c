/* The loop that runs QuickJS's bytecode.
 *
 * QuickJS's own loop is one function so large that Cranelift keeps none of its state in registers.
 * interpreter.patch turns it into `js_step`, which runs one instruction. This loop handles
 * the usual case of the usual instructions and leaves everything else to `js_step`, unchanged.
 *
 * Only `run` is live across a call, so Cranelift spills no registers: CALLING stores and reloads the rest.
 */
#include "operations.c"

/* The operand stack. `s` points three below its end, since a wasm load takes no negative offset. */
#define THIRD s[0]
#define SECOND s[1]
#define TOP s[2]
#define PUSH(value) ({ JSValue pushed = (value); s[3] = pushed; s++; })
#define POP() (s--, s[3])

#define SAVE() (run->pc = pc, run->sp = s + 3)
#define LOAD() (pc = run->pc, s = run->sp - 3, vars = run->var_buf)
#define CALLING(call) ({ SAVE(); typeof(call) result = (call); LOAD(); result; })

#define U16 get_u16(pc + 1)
#define U32 get_u32(pc + 1)
#define REF(index) (*run->var_refs[index]->pvalue)

/* Each of these finishes an instruction of `size` bytes, and goes on to the next. */
#define NEXT(size) { pc += (size); continue; }
#define NEXT_FREEING(size, value) { dead = (value); pc += (size); goto release; }
#define GIVE(size, value) { PUSH(value); NEXT(size) }
#define GET(size, slot) GIVE(size, js_dup(slot))
#define STORE(size, slot, value) { JSValue *to = &(slot); dead = *to; *to = (value); NEXT_FREEING(size, dead) }
#define PUT(size, slot) STORE(size, slot, POP())
#define SET(size, slot) STORE(size, slot, js_dup(TOP))
#define GIVE_NEW(size, call) { \
    JSValue made = CALLING(call); \
    pc += (size); \
    if (JS_IsException(made)) goto thrown; \
    GIVE(0, made) }

#define SLOT_CASES(kind, n, slot) \
    case OP_get_##kind##n: GET(1, slot) \
    case OP_put_##kind##n: PUT(1, slot) \
    case OP_set_##kind##n: SET(1, slot)
#define SHORT_SLOT_CASES(n) \
    SLOT_CASES(loc, n, vars[n]) SLOT_CASES(arg, n, run->arg_buf[n]) SLOT_CASES(var_ref, n, REF(n))

/* Volatile, or the compiler would merge a few of these tests into a slower jump table. */
#define FOLLOWED_BY(op) (*(volatile uint8_t *)(pc + 1) == (op))

/* Fuses a comparison with the conditional jump that usually follows it. */
#define DECIDE(holds) { \
    bool is_true = (holds); \
    if (FOLLOWED_BY(OP_if_false8)) NEXT(is_true ? 3 : 2 + (int8_t)pc[2]) \
    if (FOLLOWED_BY(OP_if_true8)) NEXT(is_true ? 2 + (int8_t)pc[2] : 3) \
    if (FOLLOWED_BY(OP_if_false)) NEXT(is_true ? 6 : 2 + get_i32(pc + 2)) \
    GIVE(1, js_bool(is_true)) }

#define COMPARE(operator) { \
    JSValue a = SECOND, b = TOP; \
    if (JS_VALUE_IS_BOTH_INT(a, b)) { s -= 2; DECIDE((int)a operator (int)b) } \
    if (!is_number(a) || !is_number(b)) break; \
    s -= 2; \
    DECIDE(number_of(a) operator number_of(b)) }

#define ARITHMETIC(operator, is_exact) { \
    JSValue a = SECOND, b = TOP; \
    if (JS_VALUE_IS_BOTH_INT(a, b)) { \
        int64_t whole = (int64_t)(int)a operator (int)b; \
        if (likely(whole == (int)whole && (is_exact))) { SECOND = js_int32(whole); s--; NEXT(1) } \
    } \
    if (is_number(a) && is_number(b)) { \
        SECOND = boxed(number_of(a) operator number_of(b)); \
        s--; \
        NEXT(1) \
    } }

#define BITWISE(result) { \
    int32_t a, b; \
    if (!to_int32(SECOND, &a) || !to_int32(TOP, &b)) break; \
    SECOND = (result); \
    s--; \
    NEXT(1) }

#define JUMP_IF(wanted, size, offset) { \
    int truth = truth_of(TOP); \
    if (truth < 0) break; \
    NEXT_FREEING(truth == (wanted) ? 1 + (offset) : (size), POP()) }

#define CALL(size, argument_count, has_this) { \
    int count = (argument_count); \
    run->sf->cur_pc = pc += (size); \
    JSValue returned = CALLING(call_from_stack(run->ctx, s + 3 - count, count, has_this)); \
    if (JS_IsException(returned)) goto thrown; \
    s -= count + 1 + (has_this); \
    PUSH(returned); }

#define IS_COUNTABLE(value) ((uint64_t)(value) < INT32_MAX) /* An int, and 0 <= value < INT32_MAX. */

static force_inline JSValue js_run(JSRunState *run)
{
    uint8_t *pc;
    JSValue *s, *vars, dead;
    if (unlikely(run->is_throwing) && js_step(run))
        return run->result;
    LOAD();
    for (;;) {
        switch (*pc) {
        case OP_push_i32: GIVE(5, js_int32(U32))
        case OP_push_minus1 ... OP_push_7: GIVE(1, js_int32(*pc - OP_push_0))
        case OP_push_i8: GIVE(2, js_int32(get_i8(pc + 1)))
        case OP_push_i16: GIVE(3, js_int32(get_i16(pc + 1)))
        case OP_push_const8: GET(2, run->b->cpool[pc[1]])
        case OP_push_false: GIVE(1, JS_FALSE)
        case OP_push_true: GIVE(1, JS_TRUE)
        case OP_null: GIVE(1, JS_NULL)
        case OP_undefined: GIVE(1, JS_UNDEFINED)
        case OP_push_atom_value: {
            if (__JS_AtomIsTaggedInt(U32)) break;
            JSString *text = run->ctx->rt->atom_array[U32];
            if (text->atom_type != JS_ATOM_TYPE_STRING) break;
            GET(5, JS_MKPTR(JS_TAG_STRING, text))
        }
        case OP_push_this:
            if (!JS_IsObject(run->this_obj)) break;
            GET(1, run->this_obj)
        case OP_object: GIVE_NEW(1, new_plain_object(run->ctx))
        case OP_fclosure8:
            GIVE_NEW(2, js_closure(run->ctx, js_dup(run->b->cpool[pc[1]]), run->var_refs, run->sf))
        case OP_array_from:
            s -= U16;
            GIVE_NEW(3, JS_NewArrayFrom(run->ctx, U16, s + 3))

        case OP_drop: NEXT_FREEING(1, POP())
        case OP_nip: s--; STORE(1, TOP, s[3])
        case OP_dup:
            if (pc[1] == OP_put_loc_check && pc[4] == OP_drop) { /* An assignment as a statement. */
                JSValue *slot = &vars[get_u16(pc + 2)];
                if (!JS_IsUninitialized(*slot)) PUT(5, *slot)
            }
            GET(1, TOP)
        case OP_dup2: PUSH(js_dup(SECOND)); GET(1, SECOND)
        case OP_swap: { JSValue b = TOP; TOP = SECOND; SECOND = b; NEXT(1) }
        case OP_perm3: { JSValue a = SECOND; SECOND = THIRD; THIRD = a; NEXT(1) }
        case OP_insert2: { JSValue b = TOP; TOP = SECOND; SECOND = b; GET(1, b) }
        case OP_insert3: { JSValue c = TOP; TOP = SECOND; SECOND = THIRD; THIRD = c; GET(1, c) }

        SHORT_SLOT_CASES(0) SHORT_SLOT_CASES(1) SHORT_SLOT_CASES(2) SHORT_SLOT_CASES(3)
        case OP_get_loc0_loc1: PUSH(js_dup(vars[0])); GET(1, vars[1])
        case OP_get_loc8: GET(2, vars[pc[1]])
        case OP_put_loc8: PUT(2, vars[pc[1]])
        case OP_set_loc8: SET(2, vars[pc[1]])
        case OP_get_loc: GET(3, vars[U16])
        case OP_put_loc: PUT(3, vars[U16])
        case OP_get_arg: GET(3, run->arg_buf[U16])
        case OP_put_arg: PUT(3, run->arg_buf[U16])
        case OP_get_var_ref: GET(3, REF(U16))
        case OP_put_var_ref: PUT(3, REF(U16))
        case OP_set_loc_uninitialized: STORE(3, vars[U16], JS_UNINITIALIZED)
        case OP_get_loc_check:
            if (JS_IsUninitialized(vars[U16])) break;
            PUSH(js_dup(vars[U16]));
            pc += 3;
            if (*pc != OP_get_loc_check || JS_IsUninitialized(vars[U16])) continue;
            GET(3, vars[U16])
        case OP_put_loc_check:
            if (JS_IsUninitialized(vars[U16])) break;
            PUT(3, vars[U16])
        case OP_get_var_ref_check:
            if (JS_IsUninitialized(REF(U16))) break;
            GET(3, REF(U16))
        case OP_put_var_ref_check:
            if (JS_IsUninitialized(REF(U16))) break;
            PUT(3, REF(U16))
        case OP_get_var: {
            JSValue *global = global_slot(run->ctx, U32);
            if (!global) break;
            GET(5, *global)
        }

        case OP_goto: NEXT(1 + get_i32(pc + 1))
        case OP_goto16: NEXT(1 + get_i16(pc + 1))
        case OP_goto8: NEXT(1 + get_i8(pc + 1))
        case OP_if_true: JUMP_IF(true, 5, get_i32(pc + 1))
        case OP_if_false: JUMP_IF(false, 5, get_i32(pc + 1))
        case OP_if_true8: JUMP_IF(true, 2, get_i8(pc + 1))
        case OP_if_false8: JUMP_IF(false, 2, get_i8(pc + 1))
        case OP_lnot: {
            int truth = truth_of(TOP);
            if (truth < 0) break;
            STORE(1, TOP, js_bool(!truth))
        }
        case OP_is_undefined: STORE(1, TOP, js_bool(JS_IsUndefined(dead)))
        case OP_is_null: STORE(1, TOP, js_bool(JS_IsNull(dead)))
        case OP_is_undefined_or_null: STORE(1, TOP, js_bool(JS_IsUndefined(dead) || JS_IsNull(dead)))
        case OP_lt: COMPARE(<)
        case OP_lte: COMPARE(<=)
        case OP_gt: COMPARE(>)
        case OP_gte: COMPARE(>=)
        case OP_eq: COMPARE(==)
        case OP_neq: COMPARE(!=)
        case OP_strict_eq:
        case OP_strict_neq: {
            JSValue a = SECOND, b = TOP;
            s -= 2;
            bool is_equal = JS_VALUE_IS_BOTH_INT(a, b) ? a == b : CALLING(take_and_compare(run->ctx, a, b));
            DECIDE(is_equal == (*pc == OP_strict_eq))
        }

        case OP_add:
            ARITHMETIC(+, true)
            if (!JS_IsString(SECOND) || !(JS_IsString(TOP) || is_number(TOP))) break;
            s -= 2;
            run->sf->cur_pc = pc + 1;
            GIVE_NEW(1, JS_ConcatString(run->ctx, s[3], s[4]))
        case OP_sub: ARITHMETIC(-, true) break;
        case OP_mul: ARITHMETIC(*, whole || (int)(a | b) >= 0) break; /* 0 * -1 is -0, a double. */
        case OP_div:
            if (!is_number(SECOND) || !is_number(TOP)) break;
            SECOND = js_number(number_of(SECOND) / number_of(TOP));
            s--;
            NEXT(1)
        case OP_mod:
            if (!remainder_of(SECOND, TOP, &SECOND)) break;
            s--;
            NEXT(1)
        case OP_and: BITWISE(js_int32(a & b))
        case OP_or: BITWISE(js_int32(a | b))
        case OP_xor: BITWISE(js_int32(a ^ b))
        case OP_shl: BITWISE(js_int32((uint32_t)a << (b & 31)))
        case OP_sar: BITWISE(js_int32(a >> (b & 31)))
        case OP_shr: BITWISE(js_uint32((uint32_t)a >> (b & 31)))
        case OP_inc:
            if (!IS_COUNTABLE(TOP)) break;
            TOP++;
            NEXT(1)
        case OP_dec:
            if (!IS_COUNTABLE(TOP)) break;
            TOP = js_int32((int)TOP - 1);
            NEXT(1)
        case OP_post_inc:
            if (!IS_COUNTABLE(TOP)) break;
            if (pc[1] == OP_put_loc_check && pc[4] == OP_drop && vars[get_u16(pc + 2)] == TOP) {
                vars[get_u16(pc + 2)] = POP() + 1;
                NEXT(pc[5] == OP_goto8 ? 6 + get_i8(pc + 6) : 5) /* The end of a `for` loop. */
            }
            GIVE(1, TOP + 1)
        case OP_post_dec:
            if (!IS_COUNTABLE(TOP)) break;
            GIVE(1, js_int32((int)TOP - 1))
        case OP_inc_loc:
            if (!IS_COUNTABLE(vars[pc[1]])) break;
            vars[pc[1]]++;
            NEXT(2)
        case OP_add_loc: {
            int sum;
            if (!JS_VALUE_IS_BOTH_INT(vars[pc[1]], TOP)) break;
            if (__builtin_add_overflow((int)vars[pc[1]], (int)TOP, &sum)) break;
            vars[pc[1]] = js_int32(sum);
            s--;
            NEXT(2)
        }

        case OP_get_field: {
            JSValue *field = field_slot(run->ctx, TOP, U32);
            if (!field) break;
            STORE(5, TOP, js_dup(*field))
        }
        case OP_get_field2: {
            JSValue *field = field_slot(run->ctx, TOP, U32);
            if (!field) break;
            GET(5, *field)
        }
        case OP_get_length: {
            JSValue length = length_of(TOP);
            if (JS_IsUninitialized(length)) break;
            STORE(1, TOP, length)
        }
        case OP_put_field: {
            if (!is_shared_object(SECOND)) break;
            JSValue *field = writable_slot(JS_VALUE_GET_OBJ(SECOND), U32);
            if (!field && !(field = CALLING(assigned_slot(run->ctx, JS_VALUE_GET_OBJ(SECOND), U32))))
                break;
            JS_REF_COUNT(JS_VALUE_GET_OBJ(SECOND))--;
            s -= 2;
            STORE(5, *field, s[4])
        }
        case OP_define_field:
            if (!CALLING(define_quickly(run->ctx, SECOND, U32, TOP))) break;
            s--;
            NEXT(5)
        case OP_get_array_el: {
            JSValue item = item_at(SECOND, TOP);
            if (JS_IsUninitialized(item)) break;
            s--;
            STORE(1, TOP, item)
        }
        case OP_put_array_el: {
            if (!is_shared_object(THIRD) || JS_VALUE_GET_TAG(SECOND) != JS_TAG_INT) break;
            JSObject *array = JS_VALUE_GET_OBJ(THIRD);
            if (!store_item(array, SECOND, TOP, &dead)) break;
            JS_REF_COUNT(array)--;
            s -= 3;
            NEXT_FREEING(1, dead)
        }
        case OP_to_propkey2:
            if (!JS_IsObject(SECOND)) break;
            [[fallthrough]];
        case OP_to_propkey:
            if (JS_VALUE_GET_TAG(TOP) != JS_TAG_INT && JS_VALUE_GET_TAG(TOP) != JS_TAG_STRING) break;
            NEXT(1)
        case OP_to_object:
            if (!JS_IsObject(TOP)) break;
            NEXT(1)
        case OP_for_of_next: {
            JSValue item = next_item(s[-pc[1]], s[1 - pc[1]]);
            if (JS_IsUninitialized(item)) break;
            PUSH(item);
            pc++;
            DECIDE(false)
        }

        case OP_call0 ... OP_call3: CALL(1, *pc - OP_call0, false) continue;
        case OP_call: CALL(3, U16, false) continue;
        case OP_call_method: CALL(3, U16, true) continue;
        case OP_tail_call: CALL(3, U16, false) return leave(run, s + 2, TOP);
        case OP_tail_call_method: CALL(3, U16, true) return leave(run, s + 2, TOP);
        case OP_return: return leave(run, s + 2, TOP);
        case OP_return_undef: return leave(run, s + 3, JS_UNDEFINED);
        }
        SAVE();
        goto step;
    thrown:
        SAVE();
        run->is_throwing = true;
    step:
        if (js_step(run))
            return run->result;
        LOAD();
        continue;
    release:
        if (JS_VALUE_HAS_REF_COUNT(dead) && --JS_REF_COUNT(JS_VALUE_GET_PTR(dead)) <= 0) {
            SAVE();
            js_free_value_rt(run->ctx->rt, dead);
            LOAD();
        }
    }
}
