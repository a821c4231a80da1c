/* A fast path for loops over one character: `x*`, `x+?` and the search for a match's start.
 *
 * While the loop matches a character and the rest of the pattern cannot start with it, consuming it
 * is the only way to match. So no backtracking state needs to be pushed.
 */
#define LOOKUPS_MAX 24 /* Instructions read to see whether a character can start a pattern. */
#define JUMP_BYTES 5

/* The size of an instruction that takes one character, or 0 for any other. */
static inline int single_size(const uint8_t *pc)
{
    if (*pc == REOP_range || *pc == REOP_range_i)
        return 3 + 4 * get_u16(pc + 1);
    if (*pc == REOP_char || *pc == REOP_char_i)
        return 3;
    return *pc >= REOP_dot && *pc <= REOP_not_space;
}

static inline __attribute__((always_inline)) bool
single_takes(const REExecContext *s, const uint8_t *pc, uint32_t character)
{
    if (*pc == REOP_char_i || *pc == REOP_range_i)
        character = lre_canonicalize(character, s->is_unicode);
    if (*pc == REOP_char || *pc == REOP_char_i)
        return character == get_u16(pc + 1);
    if (*pc == REOP_range || *pc == REOP_range_i) {
        const uint8_t *range = pc + 3, *end = range + 4 * get_u16(pc + 1);
        for (; range < end && character >= get_u16(range); range += 4)
            if (character <= get_u16(range + 2))
                return true;
        return false;
    }
    if (*pc == REOP_dot)
        return !is_line_terminator(character);
    return *pc == REOP_any || !lre_is_space(character) == (*pc == REOP_not_space);
}

/* False only if the pattern at `pc` is sure to fail on `character`, away from the text's start. */
static bool can_start(const REExecContext *s, const uint8_t *pc, uint32_t character, int *lookups)
{
    while (--*lookups > 0) {
        if (single_size(pc))
            return single_takes(s, pc, character);
        switch (*pc) {
        case REOP_line_start:
        case REOP_line_end:
            return false;
        case REOP_split_goto_first:
        case REOP_split_next_first:
            if (can_start(s, pc + JUMP_BYTES, character, lookups))
                return true;
            [[fallthrough]];
        case REOP_goto:
            pc += JUMP_BYTES + get_i32(pc + 1);
            break;
        case REOP_line_start_m:
        case REOP_save_start ... REOP_save_reset:
        case REOP_set_i32 ... REOP_not_word_boundary_i:
            pc += reopcode_info[*pc].size;
            break;
        default:
            return true;
        }
    }
    return true;
}

/* Advances `position` until both branches of `split` could match, and returns NULL. If the loop
 * stops matching first, returns the instruction after it. */
static inline const uint8_t *skip_run(const REExecContext *s, const uint8_t *split,
                                      const uint8_t **position)
{
    const uint8_t *next = split + JUMP_BYTES, *target = next + get_i32(split + 1), *at = *position;
    bool is_backward = target < next;
    const uint8_t *body = is_backward ? target : next, *exit = is_backward ? next : target;
    const uint8_t *end = body + single_size(body), *rest = exit;
    bool is_loop = is_backward ? end == split
                               : *end == REOP_goto && end + JUMP_BYTES + get_i32(end + 1) == split;
    if (end == body || !is_loop || at == s->cbuf)
        return NULL;

    while (*rest == REOP_save_start || *rest == REOP_save_end)
        rest += 2;
    if (*rest == REOP_line_start)
        return exit; /* `^` fails here and at every later position. */
    bool is_greedy = is_backward == (*split == REOP_split_goto_first);
    bool takes_all = is_greedy && *rest == REOP_match, is_rest_single = single_size(rest);
    for (int width = s->cbuf_type ? 2 : 1; at < s->cbuf_end; at += width) {
        uint32_t character = width == 1 ? *at : get_u16(at);
        if (!is_surrogate(character) && !single_takes(s, body, character))
            break;
        if (is_surrogate(character)
            || (is_rest_single ? single_takes(s, rest, character)
                               : !takes_all && can_start(s, rest, character, &(int){ LOOKUPS_MAX }))) {
            exit = NULL;
            break;
        }
    }
    *position = at;
    return exit;
}
