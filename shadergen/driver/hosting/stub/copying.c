// Copies a command's arguments, with all that they point to, into a message. Its pointers are valid in the driver.
#include <stdlib.h>
#include <string.h>

#include "stub.h"

typedef struct {
    void *to;
    const void *from;
    u64 size;
} Copy;

// What brings the last message's outputs back. An output first gets the program's own pointers again.
static Copy *copies;
static size_t copy_count, copy_capacity;

typedef struct {
    Channel *channel;
    u64 end;
} Writer;

static void copy_later(void *to, const void *from, u64 size) {
    if (copy_count == copy_capacity && !(copies = realloc(copies, (copy_capacity += 256) * sizeof *copies)))
        stop("is out of memory");
    copies[copy_count++] = (Copy){to, from, size};
}

void copy_outputs_back(void) {
    for (const Copy *copy = copies; copy < copies + copy_count; copy++) memcpy(copy->to, copy->from, copy->size);
}

static u64 number_at(const u8 *place, u32 size) {
    u64 number = 0;
    memcpy(&number, place, size);
    return number;
}

static u8 *pointer_at(const u8 *place) { return (u8 *)number_at(place, sizeof(void *)); }

const Shape *shape_of(const Channel *channel, u32 number) {
    return (const Shape *)((const u8 *)channel + channel->shapes) + number;
}

static int by_type(const void *type, const void *shape) {
    u32 a = *(const u32 *)type, b = ((const Shape *)shape)->type;
    return (a > b) - (a < b);
}

static u8 *append(Writer *w, const void *data, u64 size) {
    if (size > w->channel->end_of_messages - w->end) stop("cannot forward a command with so much data");
    u8 *copied = memcpy((u8 *)w->channel + w->end, data, size);
    w->end += size + -size % sizeof(u64);
    return copied;
}

static void follow_pointers(Writer *w, const Shape *shape, const u8 *original, u8 *copied, bool is_output);

static u8 *append_array(Writer *w, const Shape *shape, u8 *array, u64 count, u64 size, bool is_output) {
    u8 *copied = append(w, array, count * size);
    for (u64 n = 0; shape && n < count; n++) follow_pointers(w, shape, array + n * size, copied + n * size, is_output);
    if (is_output) copy_later(array, copied, count * size);
    return copied;
}

// Structs that the registry does not have, such as the loader's own, are left out.
static u8 *append_chain(Writer *w, u8 *link, bool is_output) {
    const Channel *c = w->channel;
    for (; link; link = pointer_at(link + sizeof(void *))) {
        const Shape *shape =
            bsearch(link, shape_of(c, c->command_count), c->shape_count - c->command_count, sizeof(Shape), by_type);
        if (shape && shape->type != NONE) return append_array(w, shape, link, 1, shape->size, is_output);
    }
    return NULL;
}

static u64 length_of(const Pointer *p, const u8 *owner) {
    if (!p->length_size) return 1;
    if (p->length_within == NONE) return number_at(owner + p->length_offset, p->length_size);
    const u8 *holder = pointer_at(owner + p->length_offset);
    return holder ? number_at(holder + p->length_within, p->length_size) : 0;
}

static u8 *append_target(Writer *w, const Pointer *p, const u8 *owner, bool owner_is_output) {
    u8 *target = pointer_at(owner + p->offset);
    u64 condition = p->condition_set ? number_at(owner + p->condition_offset, sizeof(u32)) : 0;
    if (!target || (p->condition_set && (condition >= 32 || !(p->condition_set >> condition & 1)))) return NULL;
    if (p->kind == CHAIN) return append_chain(w, target, owner_is_output);
    if (p->kind == TEXT) return append(w, target, strlen((const char *)target) + 1);
    const Shape *shape = p->element == NONE ? NULL : shape_of(w->channel, p->element);
    return append_array(w, shape, target, length_of(p, owner), p->element_size, p->is_output);
}

static void follow_pointers(Writer *w, const Shape *shape, const u8 *original, u8 *copied, bool is_output) {
    const Pointer *first = (const Pointer *)((const u8 *)w->channel + w->channel->pointers) + shape->first_pointer;
    for (const Pointer *p = first; p < first + shape->pointer_count; p++) {
        const u8 *target = append_target(w, p, original, is_output);
        u64 address = target ? target - (const u8 *)w->channel + w->channel->driver_base : 0;
        memcpy(copied + p->offset, &address, sizeof address);
        if (is_output) copy_later(copied + p->offset, original + p->offset, sizeof address);
    }
}

// The message counts only once it is whole, as the program may crash in the middle.
void write_message(Channel *channel, u32 command, const u64 *arguments) {
    Writer w = {channel, channel->used};
    Message *message = (Message *)append(&w, &(Message){command}, sizeof(Message));
    memcpy(message->arguments, arguments, sizeof message->arguments);
    copy_count = 0;
    follow_pointers(&w, shape_of(channel, command), (const u8 *)arguments, (u8 *)message->arguments, false);
    message->size = w.end - channel->used;
    channel->used = w.end;
}
