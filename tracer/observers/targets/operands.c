#include "tracer/observers/targets/operands.h"

#include "tracer/observers/targets/links.h"
#include "tracer/os/maps.h"
#include "tracer/os/memory.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>

void unpack_arguments(const struct call *call, uint64_t values[SYSCALL_MAX_ARGUMENTS])
{
    bool narrow = call->abi == ABI_I386 || call->abi == ABI_ARM;
    uint64_t registers[3 * SYSCALL_MAX_ARGUMENTS] = {0};
    memcpy(registers, call->arguments, sizeof call->arguments);
    for (int index = 0, next = 0; index < SYSCALL_MAX_ARGUMENTS; index++) {
        enum argument_shape shape = call->info->arguments[index];
        if (shape == ARG_INT64 && call->abi == ABI_ARM)
            next += next % 2;
        values[index] = registers[next++];
        if (narrow && (shape == ARG_INT64 || shape == ARG_SPLIT64))
            values[index] |= registers[next++] << 32;
        else if (shape == ARG_SPLIT64 && call->abi != ABI_X32)
            next++;
    }
}

char *join_path(const char *root, const char *base, const char *path)
{
    if (strcmp(root, "/") == 0)
        root = "";
    if (path[0] == '/' || strcmp(base, "/") == 0)
        base = root;
    char *joined = allocated(malloc(strlen(base) + strlen(path) + 2));
    char *end = stpcpy(joined, base);
    /* After a name that may be a symbolic link, ".." could lead anywhere and so must stay. */
    bool is_canonical = true;
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 1 && path[0] == '.')
            continue;
        if (is_canonical && length == 2 && path[0] == '.' && path[1] == '.') {
            if (strcmp(joined, root) != 0)
                *(end = strrchr(joined, '/') ?: joined) = '\0';
            continue;
        }
        is_canonical = false;
        *end++ = '/';
        end = mempcpy(end, path, length);
    }
    if (end == joined)
        *end++ = '/';
    *end = '\0';
    return joined;
}

/* "anon_inode:[eventfd]" is "eventfd". */
static char *label_of_link(const char *link)
{
    static const char prefix[] = "anon_inode:";
    if (strncmp(link, prefix, strlen(prefix)) != 0)
        return copy_text(link);
    link += strlen(prefix);
    link += *link == '[';
    if (strcmp(link, "eventpoll]") == 0)
        return copy_text("epoll");
    return allocated(strndup(link, strcspn(link, "]")));
}

void operand_describe(struct operand *operand, const struct fd_context *ctx, int descriptor,
                      bool use_cache)
{
    const char *link = descriptor < 0 ? NULL : links_read(ctx, descriptor, use_cache);
    operand->descriptor = descriptor;
    if (!link)
        return;
    const struct channel *channel = channel_open(ctx, descriptor, link);
    operand->kind = channel ? channel->kind : channel_kind_of_link(link);
    operand->inode = channel ? channel->inode : 0;
    operand->fd_label = channel ? copy_text(channel->label) : label_of_link(link);
    if (has_deleted_suffix(link))
        operand->deleted_path = path_without_deleted(link);
}

static void add_path(struct operand *operand, const struct fd_context *ctx, int directory,
                     uint64_t pointer)
{
    char path[PATH_MAX] = "";
    bool readable = !pointer || read_string(ctx->tid, pointer, path, sizeof path);
    operand_describe(operand, ctx, directory, ctx->sees_changes);
    operand->path = pointer && readable ? copy_text(path) : NULL;
    operand->unread_path = readable ? 0 : pointer;
    if (readable && !path[0] && directory != AT_FDCWD)
        return;

    free(operand->deleted_path);
    operand->deleted_path = NULL;
    operand->kind = CHANNEL_UNKNOWN;
    operand->inode = 0;
    if (!operand->path)
        return;
    /* chroot happens once, at start-up, so the cached root is used even if calls are unseen. */
    AUTO_FREE char *root = copy_text(links_read(ctx, LINK_ROOT, true));
    const char *base = path[0] == '/'          ? "/"
                       : directory == AT_FDCWD ? links_read(ctx, LINK_CWD, ctx->sees_changes)
                                               : operand->fd_label;
    bool has_base = base && base[0] == '/';
    operand->name = has_base ? join_path(root ?: "/", base, path) : copy_text(path);
}

/* TCP Fast Open connects by sending. */
static bool may_name_peer(const struct channel *channel)
{
    if (channel->addressed)
        return channel->kind != CHANNEL_ACCEPTED;
    return channel->kind == CHANNEL_SOCKET && channel->protocol == PROTOCOL_TCP;
}

/* An address in the arguments overrides the socket's earlier peer. */
static void add_peer(struct operand *operand, const struct fd_context *ctx, const struct call *call)
{
    const struct channel *channel = channel_find(ctx->channels, operand->inode);
    if (!channel || (call->info->id != SYSCALL_connect && !may_name_peer(channel)))
        return;
    struct address address = address_of_call(ctx->tid, call, false);
    operand->path = address_text(&address);
    if (operand->path)
        operand->name = channel_label_for(channel, operand->path);
}

void operands_capture(struct operands *operands, const struct fd_context *ctx,
                      const struct call *call)
{
    const uint8_t *shapes = call->info->arguments;
    uint64_t values[SYSCALL_MAX_ARGUMENTS];
    unpack_arguments(call, values);
    if (shapes[3] == ARG_MAP_FLAGS && (values[3] & MAP_ANONYMOUS))
        return;

    for (int index = 0; index < SYSCALL_MAX_ARGUMENTS && operands->count < 2; index++) {
        enum argument_shape shape = shapes[index];
        if (shape != ARG_DESCRIPTOR && shape != ARG_DIRECTORY && shape != ARG_PATH)
            continue;
        struct operand *operand = &operands->items[operands->count++];
        operand->argument = index;
        if (shape == ARG_PATH) {
            add_path(operand, ctx, AT_FDCWD, values[index]);
        } else if (shape == ARG_DIRECTORY && shapes[index + 1] == ARG_PATH) {
            add_path(operand, ctx, (int)values[index], values[index + 1]);
            index++;
        } else {
            operand_describe(operand, ctx, (int)values[index], ctx->sees_changes);
        }
    }
    if (operands->items[0].inode &&
        (call->info->id == SYSCALL_connect || call->info->wait_rule == RULE_WRITE))
        add_peer(&operands->items[0], ctx, call);
}

void operands_read_late_paths(struct operands *operands, const struct fd_context *ctx,
                              const struct call *call)
{
    /* These change what the address or the path means. */
    enum syscall_id id = call->info->id;
    if (call->result == 0 && (id == SYSCALL_execve || id == SYSCALL_execveat ||
                              id == SYSCALL_chdir || id == SYSCALL_chroot))
        return;
    for (int i = 0; i < operands->count; i++) {
        struct operand *operand = &operands->items[i], early = *operand;
        if (!early.unread_path)
            continue;
        operand_clear(operand);
        operand->argument = early.argument;
        add_path(operand, ctx, early.descriptor, early.unread_path);
    }
}

void operand_clear(struct operand *operand)
{
    free(operand->fd_label);
    free(operand->path);
    free(operand->name);
    free(operand->deleted_path);
    *operand = (struct operand){0};
}

void operands_clear(struct operands *operands)
{
    while (operands->count)
        operand_clear(&operands->items[--operands->count]);
}

const char *operands_target(const struct operands *operands)
{
    return operands->items[0].name ?: operands->items[0].fd_label;
}

const char *operands_second_target(const struct operands *operands)
{
    return operands->items[1].name ?: operands->items[1].fd_label ?: operands->items[0].deleted_path;
}
