#include "tracer/backends/inline/ring.h"

#include "tracer/backends/inline/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PRIVATE_SIZE = 4096, MAX_HOLES = 256, TAIL_STEP = 4096, REWIND_TRIES = 32 };
#define MAX_LOST_AT_ONCE (UINT64_C(1) << 40)

_Static_assert(sizeof(struct record) == 1 << CELL_SHIFT &&
                   offsetof(struct record, values) == CELL_VALUES &&
                   offsetof(struct record, stack) == CELL_STACK,
               "struct record must be as the probes write it");

/* In private memory just below the shared mapping, because the kernel finds a robust futex at a
 * fixed distance from its link, and the process must not be able to write the link. */
struct ring {
    struct robust_list link;
    uint64_t next;
    uint64_t lost_taken;
    /* Cells before NEXT that a thread had reserved but not filled, oldest first. */
    uint64_t holes[MAX_HOLES];
    size_t hole_count;
};

#define SHARED(ring, type, offset) ((_Atomic type *)((char *)(ring) + PRIVATE_SIZE + (offset)))

bool can_fail_with_false_eintr(const struct syscall_info *call)
{
    return call->traits & (TRAIT_FALSE_EINTR | TRAIT_RECEIVE_TIMEOUT | TRAIT_SEND_TIMEOUT);
}

static enum interest interest_of(const struct selection *selection, const struct syscall_info *call)
{
    if (call->traits & (TRAIT_NEVER_RETURNS | TRAIT_RESTORES_REGISTERS))
        return INTEREST_NONE;
    if (selection_has(selection, call))
        return INTEREST_SELECTED;
    if (call->traits & (TRAIT_CLOSES_DESCRIPTORS | TRAIT_CLONES) || call->id == SYSCALL_madvise)
        return INTEREST_BOOKKEEPING;
    return can_fail_with_false_eintr(call) ? INTEREST_IF_THREADED : INTEREST_NONE;
}

struct wanted_calls wanted_calls_of(const struct selection *selection)
{
    struct wanted_calls wanted;
    for (long number = 0; number < CALL_NUMBERS; number++)
        wanted.interest[number] = interest_of(selection, syscall_by_number(machine_abi, number));
    wanted.interest[CALL_NUMBERS] =
        selection_has_unnamed(selection) ? INTEREST_SELECTED : INTEREST_NONE;
    return wanted;
}

static void enable_calls(struct ring *ring, const struct wanted_calls *wanted,
                         enum interest interest)
{
    for (int number = 0; number <= CALL_NUMBERS; number++)
        if (wanted->interest[number] == interest)
            *SHARED(ring, uint8_t, RING_WANTED + number) =
                interest == INTEREST_SELECTED ? WANTED_SELECTED : WANTED_UNSELECTED;
}

void ring_note_threads(struct ring *ring, const struct wanted_calls *wanted)
{
    if (!atomic_exchange(SHARED(ring, uint8_t, RING_THREADED), 1))
        enable_calls(ring, wanted, INTEREST_IF_THREADED);
}

bool ring_records(const struct ring *ring, uint32_t number)
{
    return *SHARED(ring, uint8_t, RING_WANTED + MIN(number, CALL_NUMBERS));
}

static void add_to_robust_list(struct rings *rings, struct ring *ring)
{
    if (rings->count++ == 0) {
        size_t size;
        rings->list = (struct robust_list_head){.list.next = &rings->list.list,
                                                .futex_offset = PRIVATE_SIZE + RING_READER};
        syscall(SYS_get_robust_list, 0, &rings->former_list, &size);
        syscall(SYS_set_robust_list, &rings->list, sizeof rings->list);
    }
    ring->link.next = rings->list.list.next;
    atomic_signal_fence(memory_order_seq_cst);
    rings->list.list.next = &ring->link;
    *SHARED(ring, uint32_t, RING_READER) = gettid();
}

struct ring *ring_open(struct rings *rings, int descriptor, const struct wanted_calls *wanted)
{
    if (rings->count >= ROBUST_LIST_LIMIT) {
        errno = EMFILE;
        return NULL;
    }
    if (ftruncate(descriptor, RING_SIZE) != 0 ||
        fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return NULL;
    char *memory = mmap(NULL, PRIVATE_SIZE + RING_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    if (mmap(memory + PRIVATE_SIZE, RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
             descriptor, 0) == MAP_FAILED) {
        munmap(memory, PRIVATE_SIZE + RING_SIZE);
        return NULL;
    }
    struct ring *ring = (struct ring *)memory;
    *SHARED(ring, uint8_t, RING_ALWAYS) = 1;
    enable_calls(ring, wanted, INTEREST_SELECTED);
    enable_calls(ring, wanted, INTEREST_BOOKKEEPING);
    add_to_robust_list(rings, ring);
    return ring;
}

void ring_disable_probes(struct ring *ring)
{
    *SHARED(ring, uint32_t, RING_READER) = 0;
}

void ring_close(struct rings *rings, struct ring *ring)
{
    ring_disable_probes(ring);
    struct robust_list *before = &rings->list.list;
    while (before->next != &ring->link)
        before = before->next;
    before->next = ring->link.next;
    if (--rings->count == 0)
        syscall(SYS_set_robust_list, rings->former_list, sizeof rings->list);
    madvise((char *)ring + PRIVATE_SIZE + RING_CELLS, RING_SIZE - RING_CELLS, MADV_REMOVE);
    munmap(ring, PRIVATE_SIZE + RING_SIZE);
}

static _Atomic uint16_t *cell_at(const struct ring *ring, uint64_t position)
{
    return SHARED(ring, uint16_t, RING_CELLS + ((position % CELL_COUNT) << CELL_SHIFT));
}

static bool copy_cell(const struct ring *ring, uint64_t position, struct record *record)
{
    if (atomic_load_explicit(cell_at(ring, position), memory_order_acquire) == 0)
        return false;
    memcpy(record, (const void *)cell_at(ring, position), sizeof *record);
    atomic_signal_fence(memory_order_seq_cst); /* the copy must not be read from the cell again */
    return true;
}

static void consume_cell(struct ring *ring, uint64_t position, const struct record *record,
                         record_reader *read, void *context)
{
    atomic_store_explicit(cell_at(ring, position), 0, memory_order_relaxed);
    read(context, record, position);
}

static void revisit_holes(struct ring *ring, record_reader *read, void *context)
{
    size_t kept = 0;
    for (size_t i = 0; i < ring->hole_count; i++) {
        struct record record;
        if (copy_cell(ring, ring->holes[i], &record))
            consume_cell(ring, ring->holes[i], &record, read, context);
        else
            ring->holes[kept++] = ring->holes[i];
    }
    ring->hole_count = kept;
}

static void publish_tail(struct ring *ring)
{
    *SHARED(ring, uint64_t, RING_TAIL) = ring->hole_count ? ring->holes[0] : ring->next;
}

static uint64_t backlog(const struct ring *ring, uint64_t position)
{
    uint64_t count = *SHARED(ring, uint64_t, RING_HEAD) - position;
    return count <= CELL_COUNT ? count : 0;
}

size_t ring_backlog(const struct ring *ring)
{
    return ring->hole_count + backlog(ring, ring->next);
}

static size_t read_backlog(struct ring *ring, size_t most, record_reader *read, void *context)
{
    uint64_t first = ring->next, count = backlog(ring, first), end = first + MIN(count, most);
    revisit_holes(ring, read, context);
    for (; ring->next != end; ring->next++) {
        struct record record;
        if (copy_cell(ring, ring->next, &record)) {
            /* This thread's previous record may have filled a hole meanwhile. */
            revisit_holes(ring, read, context);
            consume_cell(ring, ring->next, &record, read, context);
        } else if (ring->hole_count < MAX_HOLES) {
            ring->holes[ring->hole_count++] = ring->next;
        } else {
            break;
        }
        if (ring->next % TAIL_STEP == 0)
            publish_tail(ring);
    }
    publish_tail(ring);
    return ring->next - first;
}

/* Skips to the first cell of an empty ring, so that only as many pages are ever touched as the
 * longest backlog needs. The tail moves first, or a probe could take the gap for a backlog. */
static bool try_to_rewind(struct ring *ring)
{
    if (ring->next % CELL_COUNT < TAIL_STEP / 4)
        return true;
    uint64_t head = ring->next, start = roundup(head, CELL_COUNT);
    if (ring_backlog(ring) > 0)
        return false;
    *SHARED(ring, uint64_t, RING_TAIL) = start;
    if (atomic_compare_exchange_strong(SHARED(ring, uint64_t, RING_HEAD), &head, start))
        ring->next = start;
    publish_tail(ring);
    return ring->next == start;
}

size_t ring_drain(struct ring *ring, size_t most, record_reader *read, void *context)
{
    size_t count = read_backlog(ring, most, read, context);
    for (int tries = 0; !try_to_rewind(ring) && tries < REWIND_TRIES && count < most &&
                        ring_backlog(ring) < TAIL_STEP;
         tries++)
        count += read_backlog(ring, most - count, read, context);
    return count;
}

uint64_t ring_look_ahead(const struct ring *ring, uint64_t position, record_reader *read,
                         void *context)
{
    position = MAX(position, ring->hole_count ? ring->holes[0] : ring->next);
    uint64_t end = position + backlog(ring, position), resume = end;
    for (; position != end; position++) {
        struct record record;
        if (copy_cell(ring, position, &record))
            read(context, &record, position);
        else if (position > ring->next)
            resume = MIN(resume, position);
    }
    return resume;
}

uint64_t ring_head(const struct ring *ring)
{
    return ring->next + backlog(ring, ring->next);
}

void ring_append(struct ring *ring, struct record record)
{
    /* Half of the slack is enough for the probes. */
    if (ring_head(ring) - (ring->hole_count ? ring->holes[0] : ring->next) >=
        (CELL_LIMIT + CELL_COUNT) / 2) {
        ++*SHARED(ring, uint32_t, RING_DROPS);
        *SHARED(ring, uint64_t, RING_LOST_ENTRIES) += record.kind == RECORD_ENTRY;
        return;
    }
    record.drops = ring_drops(ring);
    memcpy((void *)cell_at(ring, (*SHARED(ring, uint64_t, RING_HEAD))++), &record, sizeof record);
}

void ring_void_cell(struct ring *ring, uint64_t position)
{
    *cell_at(ring, position) = RECORD_VOID;
}

uint16_t ring_drops(const struct ring *ring)
{
    return *SHARED(ring, uint32_t, RING_DROPS);
}

uint64_t ring_take_lost(struct ring *ring)
{
    uint64_t lost = *SHARED(ring, uint64_t, RING_LOST_ENTRIES) - ring->lost_taken;
    ring->lost_taken += lost;
    return MIN(lost, MAX_LOST_AT_ONCE);
}
