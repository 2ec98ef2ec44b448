#include "report/load/strace_arguments.h"

#include "base/memory.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* AT is just past the opening quote. Returns the closing one, or END. */
static const char *end_of_string(const char *at, const char *end)
{
    for (; at < end && *at != '"'; at++)
        at += *at == '\\' && at + 1 < end;
    return at;
}

/* AT is just past the "<". Returns the matching ">", or END. strace escapes both in a path, but a
 * device adds "<char 1:3>", and a socket has "[a->b]". */
static const char *end_of_link(const char *at, const char *end)
{
    bool is_path = at < end && *at == '/';
    for (int depth = 1; at < end; at++) {
        if (*at == '<')
            depth++;
        else if (*at == '>' && (is_path || at[-1] != '-') && --depth == 0)
            break;
    }
    return at;
}

static bool begins_link(const char *at, const char *end)
{
    return at + 1 < end && at[1] != '<' && !is_digit(at[1]);
}

struct slice take_argument(struct slice *text)
{
    take_blanks(text);
    const char *at = text->start, *end = text->end;
    for (size_t depth = 0; at < end && (depth || *at != ','); at += at < end) {
        if (*at == '"')
            at = end_of_string(at + 1, end);
        else if (*at == '<' && begins_link(at, end))
            at = end_of_link(at + 1, end);
        else if (*at == '(' || *at == '[' || *at == '{')
            depth++;
        else if (*at == ')' || *at == ']' || *at == '}')
            depth -= depth > 0;
    }
    struct slice argument = {text->start, at};
    text->start = at < end ? at + 1 : end;
    return argument;
}

struct slice descriptor_link(struct slice argument)
{
    struct slice link = {0};
    if (!take_until(&argument, '<', &link))
        return link;
    link = argument = (struct slice){argument.start, end_of_link(argument.start, argument.end)};
    take_until(&argument, '<', &link); /* less a device's numbers */
    return link;
}

struct slice quoted_text(struct slice argument)
{
    if (!take_prefix(&argument, "\""))
        return (struct slice){0};
    return (struct slice){argument.start, end_of_string(argument.start, argument.end)};
}

static char take_escape(struct slice *text)
{
    uint64_t code;
    if (take_prefix(text, "x") ? take_digits(text, 16, 2, &code) : take_digits(text, 8, 3, &code))
        return (char)code;
    static const char letters[] = "ntrfv", meanings[] = "\n\t\r\f\v";
    char byte = slice_first(*text);
    text->start += byte != '\0';
    const char *letter = strchr(letters, byte);
    return letter ? meanings[letter - letters] : byte;
}

void append_unescaped(char *buffer, size_t size, struct slice text)
{
    size_t length = strlen(buffer);
    while (slice_size(text) && length + 1 < size) {
        struct slice plain = text;
        bool escaped = take_until(&text, '\\', &plain);
        size_t count = MIN(slice_size(plain), size - 1 - length);
        memcpy(buffer + length, plain.start, count);
        length += count;
        if (!escaped || length + 1 == size)
            break;
        buffer[length++] = take_escape(&text);
    }
    buffer[length] = '\0';
}

static uint64_t argument_value(struct slice argument)
{
    /* Names match by prefix, so a longer name must come before its own prefix. */
    static const struct {
        const char *name;
        uint64_t value;
    } names[] = {
        {"FUTEX_WAIT_BITSET", FUTEX_WAIT_BITSET},
        {"FUTEX_WAIT_REQUEUE_PI", FUTEX_WAIT_REQUEUE_PI},
        {"FUTEX_WAIT", FUTEX_WAIT},
        {"FUTEX_LOCK_PI", FUTEX_LOCK_PI},
        {"FUTEX_", FUTEX_WAKE},
        {"F_SETLKW", F_SETLKW},
        {"F_OFD_SETLKW", F_OFD_SETLKW},
        {"MSG_DONTWAIT", MSG_DONTWAIT},
        {"WNOHANG", WNOHANG},
        {"IORING_ENTER_GETEVENTS", 1},
    };
    int64_t number;
    if (take_integer(&argument, &number))
        return number;
    if (slice_first(argument) < 'A' || slice_first(argument) > 'Z')
        return 0;
    struct slice ignored;
    do {
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            if (slice_first(argument) == names[i].name[0] && slice_starts(argument, names[i].name))
                return names[i].value;
        }
    } while (take_until(&argument, '|', &ignored));
    return 0;
}

int read_argument_values(struct slice text, uint64_t values[SYSCALL_MAX_ARGUMENTS])
{
    int count = 0;
    for (int i = 0; i < SYSCALL_MAX_ARGUMENTS; i++) {
        struct slice argument = take_argument(&text);
        values[i] = argument_value(argument);
        count += slice_size(argument) > 0;
    }
    return count;
}

static bool may_show(enum argument_shape shape, struct slice argument)
{
    return shape == ARG_PATH || shape == ARG_TEXT || shape == ARG_ADDRESS ||
           shape == ARG_ADDRESS_OUT || shape == ARG_DESCRIPTOR ||
           (shape != ARG_MESSAGE && !slice_find(argument, "\""));
}

char *arguments_without_data(const struct syscall_info *call, struct slice text)
{
    size_t size = slice_size(text) + SYSCALL_MAX_ARGUMENTS * sizeof ", ...";
    char *result = allocated(calloc(1, size));
    for (int i = 0; i < SYSCALL_MAX_ARGUMENTS; i++) {
        struct slice argument = take_argument(&text);
        if (!slice_size(argument))
            break;
        append_unescaped(result, size, slice_of(i ? ", " : ""));
        append_unescaped(result, size,
                         may_show(call->arguments[i], argument) ? argument : slice_of("..."));
    }
    return result;
}
