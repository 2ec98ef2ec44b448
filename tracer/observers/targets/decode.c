#include "tracer/observers/targets/decode.h"

#include "base/clock.h"
#include "base/text.h"
#include "tracer/observers/targets/constants.h"
#include "tracer/observers/targets/links.h"
#include "tracer/os/memory.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>

struct decoder {
    FILE *out;
    const struct call_state *state;
    pid_t tid;
    const struct call *call;
    enum decoding decoding;
    uint64_t values[SYSCALL_MAX_ARGUMENTS];
    uint8_t shapes[SYSCALL_MAX_ARGUMENTS];
};

/* The table has only one shape for an argument whose meaning depends on another. */
static void refine_futex(uint8_t *shapes, uint64_t operation)
{
    int command = (int)operation & FUTEX_CMD_MASK;
    if (!futex_operation_waits(operation))
        shapes[3] = ARG_UNSIGNED;
    if (command == FUTEX_WAKE)
        shapes[3] = ARG_NONE;
    else if (command == FUTEX_UNLOCK_PI || command == FUTEX_TRYLOCK_PI)
        shapes[2] = ARG_NONE;
    else if (futex_operation_waits(operation) && command != FUTEX_WAIT_REQUEUE_PI)
        shapes[4] = ARG_NONE;
}

static enum argument_shape fcntl_operand(int operation)
{
    switch (operation) {
    case F_GETFD:
    case F_GETFL:
    case F_GETOWN:
    case F_GETSIG:
    case F_GETLEASE:
    case F_GETPIPE_SZ:
    case F_GET_SEALS:
        return ARG_NONE;
    case F_SETFL:
        return ARG_OPEN_FLAGS;
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
    case F_SETFD:
    case F_SETOWN:
    case F_SETPIPE_SZ:
        return ARG_NUMBER;
    default:
        return ARG_HEX;
    }
}

static void refine_shapes(struct decoder *decoder)
{
    uint8_t *shapes = decoder->shapes;
    const uint64_t *values = decoder->values;
    int flags = syscall_argument(decoder->call->info, ARG_OPEN_FLAGS);
    if (shapes[1] == ARG_FUTEX_OPERATION)
        refine_futex(shapes, values[1]);
    else if (shapes[1] == ARG_FCNTL_OPERATION)
        shapes[2] = fcntl_operand((int)values[1]);
    else if (flags >= 0 && !(values[flags] & O_CREAT) && (values[flags] & O_TMPFILE) != O_TMPFILE)
        shapes[flags + 1] = ARG_NONE;
}

static const struct operand *operand_of(const struct decoder *decoder, int index)
{
    static const struct operand none;
    const struct operands *operands = &decoder->state->operands;
    if (decoder->shapes[index] == ARG_PATH && index && decoder->shapes[index - 1] == ARG_DIRECTORY)
        index--;
    for (int operand = 0; operand < operands->count; operand++)
        if (operands->items[operand].argument == index)
            return &operands->items[operand];
    return &none;
}

static void print_descriptor(const struct decoder *decoder, int index)
{
    int descriptor = (int)decoder->values[index];
    const char *label = operand_of(decoder, index)->fd_label;
    if (descriptor == AT_FDCWD && decoder->shapes[index] == ARG_DIRECTORY)
        fputs("AT_FDCWD", decoder->out);
    else if (label && decoder->decoding == DECODE_IN_FLIGHT)
        fputs(label, decoder->out);
    else if (label)
        fprintf(decoder->out, "%d<%s>", descriptor, label);
    else
        fprintf(decoder->out, "%d", descriptor);
}

static bool print_quoted(const struct decoder *decoder, const char *text)
{
    return text && fprintf(decoder->out, "\"%s\"", text) >= 0;
}

static bool print_address(const struct decoder *decoder, int index)
{
    enum argument_shape shape = decoder->shapes[index];
    bool returned = shape == ARG_ADDRESS_OUT ||
                    (shape == ARG_MESSAGE && decoder->call->info->wait_rule == RULE_READ);
    if (returned && (decoder->decoding != DECODE_RETURNED || decoder->call->result < 0))
        return false;
    struct address address = address_of_call(decoder->tid, decoder->call, returned);
    AUTO_FREE char *text = address_text(&address);
    return text && fprintf(decoder->out, shape == ARG_MESSAGE ? "{%s}" : "%s", text) >= 0;
}

static bool print_timeout(const struct decoder *decoder)
{
    const struct timeout *timeout = &decoder->state->timeout;
    if (!decoder->state->has_timeout)
        return false;
    if (timeout->absolute)
        fprintf(decoder->out, "until %" PRId64 ".%06" PRId64, timeout->ns / NS_PER_S,
                timeout->ns % NS_PER_S / NS_PER_US);
    else
        fputs(timeout->ns ? format_duration(timeout->ns).text : "0", decoder->out);
    return true;
}

/* False if it is to be shown as an address. */
static bool print_pointed_at(const struct decoder *decoder, int index)
{
    char text[PATH_MAX];
    if (decoder->decoding == DECODE_REPLAYED)
        return false;
    switch (decoder->shapes[index]) {
    case ARG_PATH:
        return print_quoted(decoder, operand_of(decoder, index)->path);
    case ARG_TEXT:
        return read_string(decoder->tid, decoder->values[index], text, sizeof text) &&
               print_quoted(decoder, text);
    case ARG_ADDRESS:
    case ARG_ADDRESS_OUT:
    case ARG_MESSAGE:
        return print_address(decoder, index);
    case ARG_TIMESPEC:
    case ARG_TIMESPEC64:
    case ARG_TIMEVAL:
        return print_timeout(decoder);
    default:
        return false;
    }
}

static void print_argument(const struct decoder *decoder, int index)
{
    FILE *out = decoder->out;
    uint64_t value = decoder->values[index];
    bool narrow = abi_word_size(decoder->call->abi) == sizeof(int32_t);
    switch (decoder->shapes[index]) {
    case ARG_NUMBER:
    case ARG_NEW_DESCRIPTOR:
    case ARG_PID:
        fprintf(out, "%d", (int)value);
        break;
    case ARG_UNSIGNED:
        fprintf(out, "%u", (unsigned)value);
        break;
    case ARG_LONG:
        fprintf(out, "%" PRId64, narrow ? (int32_t)value : (int64_t)value);
        break;
    case ARG_INT64:
    case ARG_SPLIT64:
        fprintf(out, "%" PRId64, (int64_t)value);
        break;
    case ARG_SIZE:
        fprintf(out, "%" PRIu64, value);
        break;
    case ARG_FLAGS:
        fprintf(out, "%#x", (unsigned)value);
        break;
    case ARG_HEX:
        fprintf(out, "%#" PRIx64, value);
        break;
    case ARG_MODE:
        fprintf(out, "%#o", (unsigned short)value);
        break;
    case ARG_TIMEOUT_MS:
        if ((int)value > 0)
            fputs(format_duration((int)value * NS_PER_MS).text, out);
        else
            fprintf(out, "%d", (int)value);
        break;
    case ARG_DESCRIPTOR:
    case ARG_DIRECTORY:
        print_descriptor(decoder, index);
        break;
    default:
        if (print_constant(out, decoder->shapes[index], (unsigned)value))
            break;
        if (!value)
            fputs("NULL", out);
        else if (!print_pointed_at(decoder, index))
            fprintf(out, "%#" PRIx64, value);
    }
}

/* Four arguments and the low half of a fifth. */
static bool was_recorded(enum argument_shape shape, int index)
{
    return index < 4 || (index == 4 && (shape == ARG_NUMBER || shape == ARG_UNSIGNED ||
                                        shape == ARG_FLAGS || shape == ARG_DESCRIPTOR));
}

static bool explains_wait(const struct decoder *decoder, int index)
{
    enum wait_rule rule = decoder->call->info->wait_rule;
    switch (decoder->shapes[index]) {
    case ARG_POINTER:
        return rule == RULE_FUTEX && index == 0;
    case ARG_UNSIGNED:
    case ARG_SIZE:
    case ARG_ADDRESS_OUT:
    case ARG_MESSAGE:
        return false;
    case ARG_NUMBER:
        return rule != RULE_POLL && rule != RULE_READ && rule != RULE_WRITE;
    case ARG_DESCRIPTOR:
        return rule != RULE_POLL || !decoder->state->waited_for;
    case ARG_HEX:
        return rule != RULE_FCNTL;
    case ARG_TIMEOUT_MS:
        return (int)decoder->values[index] >= 0;
    case ARG_TIMESPEC:
    case ARG_TIMESPEC64:
    case ARG_TIMEVAL:
        return decoder->state->has_timeout && !decoder->state->timeout.absolute;
    case ARG_FLAGS:
    case ARG_MESSAGE_FLAGS:
    case ARG_SOCKET_FLAGS:
    case ARG_ADDRESS:
        return decoder->values[index] != 0;
    default:
        return true;
    }
}

char *decode_arguments(const struct call_state *state, pid_t tid, const struct call *call,
                       enum decoding decoding)
{
    char *text = NULL;
    size_t size;
    struct decoder decoder = {.out = allocated(open_memstream(&text, &size)),
                              .state = state,
                              .tid = tid,
                              .call = call,
                              .decoding = decoding};
    memcpy(decoder.shapes, call->info->arguments, sizeof decoder.shapes);
    unpack_arguments(call, decoder.values);
    refine_shapes(&decoder);
    const char *separator = "";
    if (decoding == DECODE_IN_FLIGHT && call->info->wait_rule == RULE_POLL && state->waited_for) {
        fputs(state->waited_for, decoder.out);
        separator = "; ";
    }
    for (int index = 0; index < SYSCALL_MAX_ARGUMENTS && decoder.shapes[index]; index++) {
        if (decoding == DECODE_IN_FLIGHT && !explains_wait(&decoder, index))
            continue;
        fputs(separator, decoder.out);
        separator = ", ";
        if (decoding == DECODE_REPLAYED && !was_recorded(decoder.shapes[index], index))
            fputc('?', decoder.out);
        else
            print_argument(&decoder, index);
    }
    fclose(decoder.out);
    return allocated(text);
}

char *decode_result(const struct fd_context *ctx, const struct call *call)
{
    enum { LAST_ERRNO = 4095 };
    uint64_t mask = abi_word_size(call->abi) == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
    if ((call->info->traits & TRAIT_RETURNS_ADDRESS) &&
        (call->result >= 0 || call->result < -LAST_ERRNO))
        return format_text("%#" PRIx64, (uint64_t)call->result & mask);
    if (!(call->info->traits & TRAIT_RETURNS_DESCRIPTOR) || call->result < 0)
        return NULL;
    int descriptor = (int)call->result;
    struct operand operand = {0};
    operand_describe(&operand, ctx, descriptor, false);
    char *text = operand.fd_label ? format_text("%d<%s>", descriptor, operand.fd_label) : NULL;
    operand_clear(&operand);
    return text;
}
