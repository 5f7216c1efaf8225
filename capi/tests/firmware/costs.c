/* Measures one feature, chosen with -D, on top of what the Rust harness does: load, one inference on zeros.
 *
 * With -DEMPTY it has only the measuring, and no CBM. */
#include "network.h"
#include "ram_flash.h"

enum { PAINT = 0x5AC371E9, PAINTED_WORDS = 4096 };

/* The cycle model starts a new span at each read of SysTick's current value. */
__attribute__((noinline)) static void stamp(void) { (void)*(volatile uint32_t *)0xE000E018; }

/* Reports the step's name, and the stack that it took. */
__attribute__((noipa)) static void measure(const char *name, cbm_status (*step)(void)) {
    volatile uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    volatile uint32_t *deepest = top - PAINTED_WORDS;
    for (volatile uint32_t *word = deepest; word < top; word++) *word = PAINT;
    stamp();
    cbm_status status = step();
    stamp();
    if (status != CBM_OK || *deepest != PAINT) board_fail(name);
    while (deepest < top && *deepest == PAINT) deepest++;
    uint32_t stack_bytes = 4 * (uint32_t)(top - deepest);
    board_report("step", name, strlen(name));
    board_report("stack", &stack_bytes, sizeof stack_bytes);
}

#define STEP(name, call) static cbm_status name(void) { return call; }
#define MEASURE(name) measure(#name, name)

#ifdef EMPTY
STEP(nothing, CBM_OK)

int main(void) {
    MEASURE(nothing);
    return 0;
}
#else
CBM_ALIGNED static uint8_t arena[NETWORK_ARENA_BYTES];
static const cbm_kernel *const kernels[] = NETWORK_KERNELS;
static cbm_model model;
static cbm_session session;

STEP(open_model, cbm_model_open(&model, network_model, sizeof network_model))
STEP(open_session, cbm_session_open(&session, &model, NULL, arena, sizeof arena, kernels))
STEP(run, cbm_session_run(&session))
STEP(get_output, cbm_session_output(&session, 0, &(const void *){NULL}, &(size_t){0}))

static void set_inputs(void) {
    for (uint32_t index = 0; index < NETWORK_INPUT_COUNT; index++) {
        void *input;
        size_t input_bytes;
        if (cbm_session_input(&session, index, &input, &input_bytes) != CBM_OK) board_fail("input");
        for (volatile uint8_t *byte = input; input_bytes > 0; input_bytes--) *byte++ = 0;
    }
}

#if defined(SELF_TEST)
STEP(self_test, cbm_session_self_test(&session))
#define FEATURE MEASURE(self_test)

#elif defined(SWITCHING)
STEP(switch_graph,
     cbm_session_open_skipping_weight_checksums(&session, &model, NETWORK_GRAPH_NAME, arena, sizeof arena, kernels))
#define FEATURE MEASURE(switch_graph)

#elif defined(MESSAGES)
STEP(message, !*cbm_status_message(CBM_ERROR_TRUNCATED, (char[CBM_MESSAGE_BYTES]){0}, CBM_MESSAGE_BYTES))
#define FEATURE MEASURE(message)

#elif defined(STAGING)
CBM_ALIGNED static uint8_t region[NETWORK_MODEL_BYTES];
static const cbm_source source = {.bytes = network_model, .length = sizeof network_model};
STEP(stage, cbm_stage(&model, &source, region, sizeof region, NULL))
STEP(check_whole, cbm_model_check_whole(&model, NULL))
STEP(restage_when_whole, cbm_restage(&model, &source, region, sizeof region, NULL, &(bool){false}))
#define FEATURE MEASURE(stage), MEASURE(check_whole), MEASURE(restage_when_whole)

#elif defined(HOT_WEIGHTS)
CBM_ALIGNED static uint8_t region[NETWORK_MODEL_BYTES / 4];
static cbm_hot_weights hot;
STEP(stage_hot, cbm_hot_weights_stage(&hot, &model, 0, region, sizeof region, NULL))
STEP(restage_hot_when_whole, cbm_hot_weights_restage(&hot, NULL, &(bool){false}))
STEP(run_hot, cbm_hot_weights_run(&hot, &session))
#define FEATURE MEASURE(stage_hot), MEASURE(restage_hot_when_whole), set_inputs(), MEASURE(run_hot)

#elif defined(SIGNATURE)
static const cbm_public_key keys[] = NETWORK_PUBLIC_KEYS;
STEP(verify_signature, cbm_model_verify_signature(&model, keys, 1, 0))
#define FEATURE MEASURE(verify_signature)

#elif defined(UNSIGNED_UPDATES) || defined(SIGNED_UPDATES)
enum { SLOT_BYTES = (NETWORK_MODEL_BYTES / 16384 + 2) * 16384 };
CBM_ALIGNED static uint8_t slot_memory[2 * SLOT_BYTES];
static cbm_slots slots;
static const cbm_slots_config config = {
    .flash = RAM_FLASH(slot_memory, sizeof slot_memory, ram_write),
    .slot_offsets = {0, SLOT_BYTES},
    .slot_bytes = SLOT_BYTES,
    .kernels = kernels,
    .arena_bytes = sizeof arena,
    .interface_shapes = NETWORK_INTERFACE_SHAPES,
    .interface_encoding = NETWORK_INTERFACE_ENCODING,
#ifdef SIGNED_UPDATES
    .keys = (const cbm_public_key[])NETWORK_PUBLIC_KEYS,
    .key_count = 1,
#define BOOT cbm_slots_boot
#else
#define BOOT cbm_slots_boot_trusting_anyone
#endif
};
static cbm_boot chosen;
STEP(boot, BOOT(&slots, &config, &model, &chosen) || !chosen.is_on_trial)
STEP(receive, cbm_update_begin(&slots) || cbm_update_write(&slots, network_model, sizeof network_model))
STEP(finish, cbm_update_finish(&slots, arena, sizeof arena))
STEP(confirm, cbm_slots_confirm(&slots))
#define FEATURE boot(), MEASURE(receive), MEASURE(finish), MEASURE(boot), MEASURE(confirm)

#else
#define FEATURE (void)0
#endif

int main(void) {
    MEASURE(open_model), MEASURE(open_session), set_inputs(), MEASURE(run);
    if (get_output() != CBM_OK) return 1;
    FEATURE;
    return 0;
}
#endif
