// The library that Vulkan's loader opens under `shadergen run`. It knows no command: it copies each one's arguments
// into memory that it shares with the driver, as tables from Vulkan's registry tell it to.
//
// `_forwarding.py` mirrors the structs and numbers of this file.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint32_t u32;
typedef uint64_t u64;

#define NONE UINT32_MAX
#define EXPORT __attribute__((visibility("default")))

// No command that the driver implements has more. Each is an integer or a pointer, and so fits a word.
enum { ARGUMENT_COUNT = 11 };
enum { GET_INSTANCE_ADDRESS, GET_DEVICE_ADDRESS, SUBMIT_MESSAGE, MOST_COMMANDS = 1024 };

// One byte goes each way over the socket.
typedef enum { RUN, FORK } Request;
typedef enum { DONE, NOT_YET, STOP } Reply;

// The start of the shared memory. Places in it are offsets.
typedef struct {
    u64 driver_base, program_base; // where each side has mapped it
    u64 used;                      // the messages that wait to be run end here
    u64 result;                    // of the last of them; with NOT_YET, the nanoseconds that it may wait
    u64 size, first_message, end_of_messages;
    u64 shapes, pointers, command_count, shape_count;
} Channel;

// A command's arguments, or a struct. Commands come first, and then structs in the order of their sType.
typedef struct {
    u32 size, type; // the sType, or NONE
    u32 first_pointer, pointer_count;
    u32 is_awaited; // the program waits for this command's reply
} Shape;

typedef enum { ARRAY, TEXT, CHAIN } Kind;

// A pointer among a shape's members, and what it leads to.
typedef struct {
    u32 offset, kind, is_output;
    u32 element, element_size;           // of an array; `element` is a shape, or NONE if it holds no pointers
    u32 length_offset, length_size;      // of the member that counts the elements; a size of 0 stands for one element
    u32 length_within;                   // if that member is itself a pointer, the count's offset behind it; or NONE
    u32 condition_offset, condition_set; // it is valid only if that member's value has its bit in the set
} Pointer;

typedef struct {
    u32 command, size; // with all that follows it
    u64 arguments[ARGUMENT_COUNT];
} Message;

// channel.c
_Noreturn void stop(const char *why);
u64 forward(u32 command, const u64 *arguments);

// copying.c
const Shape *shape_of(const Channel *channel, u32 number);
void write_message(Channel *channel, u32 command, const u64 *arguments);
void copy_outputs_back(void);
