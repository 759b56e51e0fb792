// The stub is also a layer, above all others. It gives each instance a debug messenger, through which the driver hears
// what a validation layer reports, and what the loader refuses before any driver is asked.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "stub.h"

// From Vulkan's headers and the loader's, as far as they are needed here.
enum { LOADER_INSTANCE_INFO = 47, MESSENGER_INFO = 1000128004, WARNINGS_AND_ERRORS = 0x1100, EVERY_TYPE = 0x7 };
enum { LAYER_LINK = 0, OUT_OF_HOST_MEMORY = -1 };

typedef void *(*GetAddress)(void *instance, const char *name);

typedef struct Link {
    struct Link *next;
    GetAddress get_address;
} Link;

typedef struct LoaderInfo {
    u32 type;
    struct LoaderInfo *next;
    u32 function;
    Link *link;
} LoaderInfo;

typedef struct {
    u32 type;
    LoaderInfo *next;
    u32 flags;
    const void *application;
    u32 layer_count;
    const char *const *layers;
    u32 extension_count;
    const char *const *extensions;
} InstanceInfo;

typedef struct {
    u32 type;
    const void *next;
    u32 flags, severities, types;
    u32 (*callback)(u32 severity, u32 types, const void *data, void *own);
    void *own;
} MessengerInfo;

typedef struct {
    u32 type;
    void *next;
    u32 version;
    GetAddress get_instance_address, get_device_address, get_physical_device_address;
} Negotiation;

typedef int (*CreateInstance)(const InstanceInfo *, const void *allocator, void **instance);
typedef void (*DestroyInstance)(void *instance, const void *allocator);
typedef int (*CreateMessenger)(void *instance, const MessengerInfo *, const void *allocator, u64 *messenger);
typedef void (*DestroyMessenger)(void *instance, u64 messenger, const void *allocator);

typedef struct Instance {
    void *handle;
    GetAddress get_address; // the next layer's
    // Asked for later, these may lead back to the top of the chain, which is this layer.
    DestroyInstance destroy;
    DestroyMessenger destroy_messenger;
    u64 messenger;
    struct Instance *next;
} Instance;

// Entries are never freed or changed, and the latest comes first. So reading needs no lock.
static _Atomic(Instance *) instances;

static const Instance *find(const void *handle) {
    const Instance *found = instances;
    while (found && found->handle != handle) found = found->next;
    return found;
}

static u32 hear(u32 severity, u32 types, const void *data, void *own) {
    forward(SUBMIT_MESSAGE, (u64[ARGUMENT_COUNT]){0, severity, types, (u64)data});
    return false;
}

static int create_below(const InstanceInfo *info, const void *allocator, void **handle, GetAddress get_address) {
    const char *extensions[info->extension_count + 1];
    InstanceInfo own = *info;
    own.extensions = extensions;
    own.extension_count = 1;
    extensions[0] = "VK_EXT_debug_utils";
    for (u32 n = 0; n < info->extension_count; n++)
        if (strcmp(info->extensions[n], extensions[0])) extensions[own.extension_count++] = info->extensions[n];
    return ((CreateInstance)get_address(NULL, "vkCreateInstance"))(&own, allocator, handle);
}

static int create_instance(const InstanceInfo *info, const void *allocator, void **handle) {
    LoaderInfo *chain = info->next;
    while (chain->type != LOADER_INSTANCE_INFO || chain->function != LAYER_LINK) chain = chain->next;
    GetAddress get_address = chain->link->get_address;
    chain->link = chain->link->next;
    Instance *instance = calloc(1, sizeof *instance);
    int result = instance ? create_below(info, allocator, handle, get_address) : OUT_OF_HOST_MEMORY;
    if (result) {
        free(instance);
        return result;
    }
    *instance = (Instance){.handle = *handle, .get_address = get_address, .next = instances};
    instance->destroy = get_address(*handle, "vkDestroyInstance");
    instance->destroy_messenger = get_address(*handle, "vkDestroyDebugUtilsMessengerEXT");
    CreateMessenger create = get_address(*handle, "vkCreateDebugUtilsMessengerEXT");
    MessengerInfo wanted = {MESSENGER_INFO, NULL, 0, WARNINGS_AND_ERRORS, EVERY_TYPE, hear};
    if (create) create(*handle, &wanted, NULL, &instance->messenger);
    while (!atomic_compare_exchange_weak(&instances, &instance->next, instance)) continue;
    return result;
}

static void destroy_instance(void *handle, const void *allocator) {
    const Instance *instance = find(handle);
    if (instance->messenger) instance->destroy_messenger(handle, instance->messenger, NULL);
    instance->destroy(handle, allocator);
}

static void *layer_address(void *handle, const char *name) {
    if (!strcmp(name, "vkGetInstanceProcAddr")) return layer_address;
    if (!strcmp(name, "vkCreateInstance")) return create_instance;
    if (!strcmp(name, "vkDestroyInstance")) return destroy_instance;
    const Instance *instance = find(handle);
    return instance ? instance->get_address(handle, name) : NULL;
}

// With no function for devices, it stays out of their calls.
EXPORT int vkNegotiateLoaderLayerInterfaceVersion(Negotiation *negotiation) {
    if (negotiation->version > 2) negotiation->version = 2;
    negotiation->get_instance_address = layer_address;
    return 0;
}
