#include "syscalls/selection.h"

#include "base/memory.h"

#include <ctype.h>
#include <regex.h>
#include <string.h>
#include <strings.h>

#ifdef __aarch64__
#define NATIVE_ABI ABI_AARCH64
#else
#define NATIVE_ABI ABI_X86_64
#endif

typedef ARRAY_OF(const struct syscall_info *) call_list;

struct selection {
    bool has[SYSCALL_COUNT]; /* has[SYSCALL_UNKNOWN] speaks for calls with no name */
    call_list exceptions;    /* calls with no name for which it is wrong */
};

static const struct {
    const char *name;
    enum syscall_set set;
} sets[] = {
    {"%file", SET_FILE},
    {"%desc", SET_DESC},
    {"%net", SET_NET},
    {"%network", SET_NET},
    {"%process", SET_PROCESS},
    {"%signal", SET_SIGNAL},
    {"%memory", SET_MEMORY},
    {"%ipc", SET_IPC},
    {"%creds", SET_CREDS},
    {"%clock", SET_CLOCK},
    {"%stat", SET_STAT},
    {"%lstat", SET_LSTAT},
    {"%fstat", SET_FSTAT},
    {"%%stat", SET_ANY_STAT},
    {"%statfs", SET_STATFS},
    {"%fstatfs", SET_FSTATFS},
    {"%%statfs", SET_ANY_STATFS},
    {"%pure", SET_PURE},
    {"%sync", SET_SYNC},
    {"%wait", SET_WAIT},
};

const char *selection_word(size_t index)
{
    if (index < COUNT_OF(sets))
        return sets[index].name;
    index = index - COUNT_OF(sets) + 1;
    return index < SYSCALL_COUNT ? syscall_by_id(index)->name : NULL;
}

struct selection *selection_new(void)
{
    return NEW(struct selection);
}

void selection_free(struct selection *selection)
{
    if (selection)
        free(selection->exceptions.items);
    free(selection);
}

static bool is_exception(const struct selection *selection, const struct syscall_info *call)
{
    for (size_t index = 0; index < selection->exceptions.count; index++)
        if (selection->exceptions.items[index] == call)
            return true;
    return false;
}

bool selection_has(const struct selection *selection, const struct syscall_info *call)
{
    if (call->id != SYSCALL_UNKNOWN)
        return selection->has[call->id];
    return selection->has[SYSCALL_UNKNOWN] != is_exception(selection, call);
}

bool selection_has_unnamed(const struct selection *selection)
{
    return selection->has[SYSCALL_UNKNOWN];
}

bool selection_names_numbers(const struct selection *selection)
{
    return selection->exceptions.count > 0;
}

bool selection_is_everything(const struct selection *selection)
{
    return !memchr(selection->has, false, sizeof selection->has) && !selection->exceptions.count;
}

static void add_call(struct selection *selection, const struct syscall_info *call)
{
    if (call->id != SYSCALL_UNKNOWN)
        selection->has[call->id] = true;
    else if (!selection_has(selection, call))
        ARRAY_PUSH(&selection->exceptions, call);
}

static void unite(struct selection *selection, const struct selection *other)
{
    bool has_unnamed = selection_has_unnamed(selection) || selection_has_unnamed(other);
    call_list exceptions = {0};
    call_list lists[] = {selection->exceptions, other->exceptions};
    for (size_t index = 0; index < COUNT_OF(lists); index++)
        ARRAY_FOREACH (call, &lists[index])
            if ((selection_has(selection, *call) || selection_has(other, *call)) != has_unnamed)
                ARRAY_PUSH(&exceptions, *call);
    free(selection->exceptions.items);
    selection->exceptions = exceptions;
    for (int id = 0; id < SYSCALL_COUNT; id++)
        selection->has[id] |= other->has[id];
}

/* As in strace, the older sets may go without their percent sign. */
static bool add_set(struct selection *selection, const char *word)
{
    const uint32_t shadowed_by_calls =
        SET_STAT | SET_LSTAT | SET_FSTAT | SET_STATFS | SET_FSTATFS | SET_SYNC;
    for (size_t index = 0; index < COUNT_OF(sets); index++) {
        bool bare = word[0] != '%';
        if (strcasecmp(sets[index].name + bare, word) != 0 ||
            (bare && (sets[index].set & shadowed_by_calls)))
            continue;
        for (int id = 1; id < SYSCALL_COUNT; id++)
            selection->has[id] |= (syscall_by_id(id)->sets & sets[index].set) != 0;
        return true;
    }
    return false;
}

static bool add_number(struct selection *selection, const char *word)
{
    static const char prefix[] = "syscall_";
    if (strncmp(word, prefix, strlen(prefix)) == 0)
        word += strlen(prefix);
    char *end;
    long number = strtol(word, &end, strncmp(word, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)*word) || *end || number > INT32_MAX)
        return false;
    add_call(selection, syscall_by_number(NATIVE_ABI, number));
    return true;
}

static char *add_matches(struct selection *selection, const char *pattern, bool optional)
{
    /* Nested counted repeats make regcomp take minutes and gigabytes; no name needs them. */
    enum { MAX_PATTERN = 256 };
    if (strlen(pattern) > MAX_PATTERN || strchr(pattern, '{') != strrchr(pattern, '{'))
        return format_text("the pattern '/%.40s' is too long or has more than one {}", pattern);
    regex_t regex;
    int error = regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB);
    if (error) {
        char reason[128];
        regerror(error, &regex, reason, sizeof reason);
        return format_text("bad pattern '/%s': %s", pattern, reason);
    }
    bool matched = false;
    for (int id = 1; id < SYSCALL_COUNT; id++)
        if (regexec(&regex, syscall_by_id(id)->name, 0, NULL, 0) == 0)
            selection->has[id] = matched = true;
    regfree(&regex);
    return matched || optional ? NULL : format_text("no system call matches '/%s'", pattern);
}

enum { MAX_WORD = 40 };

/* Insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *left, const char *right)
{
    size_t rows = strnlen(left, MAX_WORD), columns = strnlen(right, MAX_WORD);
    size_t cost[MAX_WORD + 1][MAX_WORD + 1];
    for (size_t row = 0; row <= rows; row++) {
        for (size_t column = 0; column <= columns; column++) {
            size_t best = row + column;
            if (row && column) {
                best = cost[row - 1][column - 1] + (left[row - 1] != right[column - 1]);
                best = MIN(best, MIN(cost[row - 1][column], cost[row][column - 1]) + 1);
            }
            if (row > 1 && column > 1 && left[row - 1] == right[column - 2] &&
                left[row - 2] == right[column - 1])
                best = MIN(best, cost[row - 2][column - 2] + 1);
            cost[row][column] = best;
        }
    }
    return cost[rows][columns];
}

static const char *nearest_word(const char *word)
{
    const char *nearest = NULL, *candidate;
    size_t least = SIZE_MAX;
    for (size_t index = 0; (candidate = selection_word(index)); index++) {
        if ((candidate[0] == '%') != (word[0] == '%'))
            continue;
        /* The C library's name is often part of the kernel's: pread, fstatat. */
        const char *part = strstr(candidate, word);
        if (part == candidate && strcmp(candidate + strlen(word), "64") == 0)
            return candidate;
        size_t distance = 2 * edit_distance(word, candidate) + !part;
        if (distance < least) {
            least = distance;
            nearest = candidate;
        }
    }
    return nearest;
}

static char *add_word(struct selection *selection, char *word)
{
    bool optional = *word == '?';
    word += strspn(word, "?");
    if (*word == '/')
        return add_matches(selection, word + 1, optional);

    for (char *letter = word; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (strcmp(word, "all") == 0) {
        memset(selection->has, true, sizeof selection->has);
        selection->exceptions.count = 0;
        return NULL;
    }
    if (strcmp(word, "none") == 0 || add_set(selection, word) || add_number(selection, word))
        return NULL;
    const struct syscall_info *call = syscall_by_name(word);
    if (call)
        add_call(selection, call);
    if (call || optional)
        return NULL;
    if (strchr(word, '@'))
        return format_text("'%s': a name selects the call in every ABI; drop the @ part", word);
    return format_text("unknown %s '%s'; did you mean '%s'?",
                       word[0] == '%' ? "set of system calls" : "system call", word,
                       nearest_word(word));
}

static char *add_words(struct selection *selection, const char *list)
{
    static const char separators[] = ", \t\r\n";
    AUTO_FREE char *words = copy_text(list);
    char *rest, *word = strtok_r(words, separators, &rest);
    if (!word)
        return copy_text("no system call is named; try read,write or %file");
    char *error = NULL;
    for (; word && !error; word = strtok_r(NULL, separators, &rest))
        error = add_word(selection, word);
    return error;
}

char *selection_add(struct selection *selection, const char *expression)
{
    expression += strspn(expression, " \t");
    int qualifier = (int)strspn(expression, "abcdefghijklmnopqrstuvwxyz-");
    if (expression[qualifier] == '=') {
        if (strncmp(expression, "trace=", 6) != 0 && strncmp(expression, "t=", 2) != 0)
            return format_text("'%.*s=' is not supported; only trace=SET is", qualifier,
                               expression);
        expression += qualifier + 1;
    }
    bool negated = false;
    for (; *expression == '!'; expression++)
        negated = !negated;

    struct selection named = {0};
    char *error = add_words(&named, expression);
    if (!error) {
        for (int id = 0; id < SYSCALL_COUNT; id++)
            named.has[id] ^= negated;
        unite(selection, &named);
    }
    free(named.exceptions.items);
    return error;
}
