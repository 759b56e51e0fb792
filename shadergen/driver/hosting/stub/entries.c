// What the loader calls: a function for each command, and the three that every driver exports.
#include <string.h>

#include "stub.h"

// A command with fewer arguments leaves the others holding anything. Nothing reads those.
#define PARAMETERS u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, u64 g, u64 h, u64 i, u64 j, u64 k

// C has no closures, so each command's number gets a function of its own. The macros paste octal digits together.
// clang-format off
#define EIGHT(M, n) M(n##0) M(n##1) M(n##2) M(n##3) M(n##4) M(n##5) M(n##6) M(n##7)
#define SIXTY_FOUR(M, n) EIGHT(M, n##0) EIGHT(M, n##1) EIGHT(M, n##2) EIGHT(M, n##3) \
                         EIGHT(M, n##4) EIGHT(M, n##5) EIGHT(M, n##6) EIGHT(M, n##7)
#define HALF(M, n) SIXTY_FOUR(M, n##0) SIXTY_FOUR(M, n##1) SIXTY_FOUR(M, n##2) SIXTY_FOUR(M, n##3) \
                   SIXTY_FOUR(M, n##4) SIXTY_FOUR(M, n##5) SIXTY_FOUR(M, n##6) SIXTY_FOUR(M, n##7)
#define DEFINE(n) static u64 entry##n(PARAMETERS) { return forward(n, (u64[]){a, b, c, d, e, f, g, h, i, j, k}); }
#define NAME(n) entry##n,
HALF(DEFINE, 00) HALF(DEFINE, 01)
static u64 (*const ENTRIES[MOST_COMMANDS])(PARAMETERS) = {HALF(NAME, 00) HALF(NAME, 01)};
// clang-format on

static void *address_of(u32 asker, void *owner, const char *name);
static void *device_address(void *device, const char *name) { return address_of(GET_DEVICE_ADDRESS, device, name); }

EXPORT void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    return address_of(GET_INSTANCE_ADDRESS, instance, name);
}

// The driver answers with the command's number and 1, or with 0 if the device does not have it.
static void *address_of(u32 asker, void *owner, const char *name) {
    u64 answer = forward(asker, (u64[ARGUMENT_COUNT]){(u64)owner, (u64)name});
    if (answer == 1 + GET_INSTANCE_ADDRESS) return vk_icdGetInstanceProcAddr;
    if (answer == 1 + GET_DEVICE_ADDRESS) return device_address;
    return answer ? ENTRIES[answer - 1] : NULL;
}

EXPORT void *vk_icdGetPhysicalDeviceProcAddr(void *instance, const char *name) {
    static const char PREFIX[] = "vkGetPhysicalDevice";
    return strncmp(name, PREFIX, strlen(PREFIX)) ? NULL : vk_icdGetInstanceProcAddr(instance, name);
}

EXPORT int vk_icdNegotiateLoaderICDInterfaceVersion(u32 *version) {
    if (*version > 5) *version = 5;
    return 0;
}
