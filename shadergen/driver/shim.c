/* The library that Vulkan's loader opens. It starts Python, or joins the program's own, and hands each command on
   to _hosted.py. It includes no header of Python's or Vulkan's, so any C compiler can build it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PYTHON(result, name, ...) ((result (*)(__VA_ARGS__))symbol(#name))

static void *(*find)(const char *name); /* a command's address; `start` in _hosted.py sets this pointer */
static int (*python_is_running)(void);

static void stop(const char *what, const char *why) {
    fprintf(stderr, "shadergen: the emulated device %s: %s\n", what, why);
    _exit(70);
}

static void *symbol(const char *name) {
    void *found = dlsym(RTLD_DEFAULT, name);
    if (!found) stop("needs a function that this Python lacks", name);
    return found;
}

static const char *setting(const char *name) {
    if (!getenv(name)) stop("works only under `shadergen run`, which sets", name);
    return getenv(name);
}

static void start_python(void) {
    if (!dlopen(setting("SHADERGEN_RUN_LIBPYTHON"), RTLD_NOW | RTLD_GLOBAL))
        stop(setting("SHADERGEN_RUN_NO_LIBPYTHON"), dlerror());
    /* The program's PYTHONHOME and PYTHONPATH may be meant for another Python. */
    *(int *)symbol("Py_IgnoreEnvironmentFlag") = *(int *)symbol("Py_NoSiteFlag") = *(int *)symbol("Py_UTF8Mode") = 1;
    void *home = PYTHON(void *, Py_DecodeLocale, const char *, void *)(setting("SHADERGEN_RUN_HOME"), 0);
    PYTHON(void, Py_SetPythonHome, void *)(home);
    char *locale = strdup(setlocale(LC_CTYPE, 0)); /* Python changes it */
    PYTHON(void, Py_InitializeEx, int)(0);
    setlocale(LC_CTYPE, locale);
    free(locale);
    PYTHON(void *, PyEval_SaveThread, void)();
}

/* A Python program may hold the interpreter's lock while it waits for a thread that calls Vulkan. That would hang. */
static _Atomic int waiting, entered;

static void *watch(void *unused) {
    const int patience = atoi(setting("SHADERGEN_RUN_PATIENCE"));
    for (int before = -1, seconds = 0; seconds <= patience; sleep(1)) {
        seconds = waiting && python_is_running() && entered == before ? seconds + 1 : 0;
        before = entered;
    }
    stop("cannot get Python's global lock",
         "the program must release it while it waits for a thread that calls Vulkan");
    return unused;
}

static int (*lock_python)(void);
static void (*unlock_python)(int);

static int enter(void) {
    waiting++;
    int state = lock_python();
    entered++;
    waiting--;
    return state;
}

static void start(void) {
    char *code;
    pthread_t watcher;
    python_is_running = (int (*)(void))dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    if (!python_is_running || !python_is_running())
        start_python();
    else
        pthread_create(&watcher, 0, watch, 0);
    lock_python = PYTHON(int, PyGILState_Ensure, void);
    unlock_python = PYTHON(void, PyGILState_Release, int);
    python_is_running = PYTHON(int, Py_IsInitialized, void);
    if (asprintf(&code, "exec(%s, {'slot': %lu})", setting("SHADERGEN_RUN_START"), (unsigned long)&find) < 0) abort();
    int state = enter();
    PYTHON(int, PyRun_SimpleStringFlags, const char *, void *)(code, 0);
    unlock_python(state);
    if (!find) stop("did not start", "see above");
}

/* Every argument of a compute command fits a word, and none takes more than eleven. */
typedef uintptr_t word;
#define PARAMETERS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k
#define MOST 512
static word (*commands[MOST])(PARAMETERS);

/* A Python program may destroy its objects after Python has ended. And a program may have the CPU flush denormals,
   which must not reach the emulator. */
static word call(int number, PARAMETERS) {
    fenv_t own;
    if (!python_is_running()) return 0;
    fegetenv(&own);
    fesetenv(FE_DFL_ENV);
    int state = enter();
    word result = commands[number](ARGUMENTS);
    unlock_python(state);
    fesetenv(&own);
    return result;
}

/* C has no closures, so each slot of `commands` gets a function of its own, which calls it through `call`.
   The macros paste octal digits together to number them. */
/* clang-format off */
#define EIGHT(M, n) M(n##0) M(n##1) M(n##2) M(n##3) M(n##4) M(n##5) M(n##6) M(n##7)
#define SIXTY_FOUR(M, n) EIGHT(M, n##0) EIGHT(M, n##1) EIGHT(M, n##2) EIGHT(M, n##3) \
                         EIGHT(M, n##4) EIGHT(M, n##5) EIGHT(M, n##6) EIGHT(M, n##7)
#define ALL(M) SIXTY_FOUR(M, 00) SIXTY_FOUR(M, 01) SIXTY_FOUR(M, 02) SIXTY_FOUR(M, 03) \
               SIXTY_FOUR(M, 04) SIXTY_FOUR(M, 05) SIXTY_FOUR(M, 06) SIXTY_FOUR(M, 07)
#define DEFINE(n) static word entry##n(PARAMETERS) { return call(n, ARGUMENTS); }
#define LIST(n) entry##n,
/* clang-format on */
ALL(DEFINE)
static word (*const entries[MOST])(PARAMETERS) = {ALL(LIST)};

void *vk_icdGetInstanceProcAddr(void *owner, const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)owner;
    pthread_once(&once, start);
    if (!strcmp(name, "vkGetInstanceProcAddr") || !strcmp(name, "vkGetDeviceProcAddr"))
        return vk_icdGetInstanceProcAddr;
    if (!python_is_running()) return 0;
    int state = enter();
    word (*command)(PARAMETERS) = find(name);
    unlock_python(state);
    for (int n = 0; command && n < MOST; n++)
        if (__sync_bool_compare_and_swap(&commands[n], 0, command) || commands[n] == command) return entries[n];
    return 0;
}

void *vk_icdGetPhysicalDeviceProcAddr(void *instance, const char *name) {
    return strncmp(name, "vkGetPhysicalDevice", 19) ? 0 : vk_icdGetInstanceProcAddr(instance, name);
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    if (*version > 5) *version = 5;
    return 0;
}
