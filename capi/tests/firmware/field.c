/* A device's life in six starts, with a real reset between each: it stages, switches and updates models.
 *
 * Each file is a pack of the graphs "float" and "int8". `first` is built in; `second` is its update. */
#include "first.h"
#include "older.h"
#include "ram_flash.h"
#include "second.h"
#include "stranger.h"
#include "stripped.h"

#define TEXT(line) #line
#define AT_LINE(line) "field.c, line " TEXT(line)
#define REQUIRE(condition) ((condition) ? (void)0 : board_fail(AT_LINE(__LINE__)))
#define OK(call) REQUIRE((call) == CBM_OK)

enum { SLOT_BYTES = 32 * 1024, NO_BYTE = -1 };

extern uint32_t start_count;
extern uint8_t slot_memory[];

CBM_ALIGNED __attribute__((section(".cbm_staging"))) static uint8_t region[32 * 1024];
CBM_ALIGNED static uint8_t arena[FIRST_ARENA_BYTES];
static const cbm_kernel *const kernels[] = FIRST_KERNELS;
static const cbm_public_key keys[] = FIRST_PUBLIC_KEYS;
static cbm_model model;
static cbm_session session;
static cbm_slots slots;
static unsigned writes_until_cut, flushes, checksums;

__attribute__((noreturn)) static void reset(void) {
    start_count++;
    __asm__ volatile("dsb" ::: "memory");
    *(volatile uint32_t *)0xE000ED0C = 0x05FA0004; /* AIRCR: SYSRESETREQ */
    for (;;) {}
}

static int write_until_cut(void *base, uint32_t offset, const uint8_t *bytes, size_t length) {
    if (writes_until_cut == 0 || --writes_until_cut > 0) return ram_write(base, offset, bytes, length);
    ram_write(base, offset, bytes, length / 2);
    reset();
}

/* QEMU has no CRC unit, so this does what the F4's does, with the same reversals around it. */
static uint32_t reversed(uint32_t word) {
    __asm__("rbit %0, %0" : "+r"(word));
    return word;
}

static uint32_t checksum(void *context, const uint32_t *words, size_t count) {
    uint32_t unit = 0xFFFFFFFF;
    (void)context, checksums++;
    while (count--) {
        unit ^= reversed(*words++);
        for (int bit = 0; bit < 32; bit++) unit = unit << 1 ^ (unit >> 31 ? 0x04C11DB7 : 0);
    }
    return ~reversed(unit);
}

static void flush_cache(void *context, size_t address, size_t length) {
    (void)context, flushes++;
    REQUIRE(address % 32 == 0 && length % 32 == 0);
}

static const cbm_hooks hooks = {.checksum = checksum, .flush_cache = flush_cache};

static const cbm_slots_config config = {
    .flash = RAM_FLASH(slot_memory, 2 * SLOT_BYTES, write_until_cut),
    .hooks = &hooks,
    .slot_offsets = {0, SLOT_BYTES},
    .slot_bytes = SLOT_BYTES,
    .keys = keys,
    .key_count = FIRST_PUBLIC_KEY_COUNT,
    .least_counter = FIRST_ROLLBACK_COUNTER,
    .kernels = kernels,
    .arena_bytes = sizeof arena,
    .interface_shapes = FIRST_INTERFACE_SHAPES,
    .interface_encoding = FIRST_INTERFACE_ENCODING,
};

static cbm_model_info running(void) {
    cbm_model_info info;
    OK(cbm_model_describe(&model, &info));
    return info;
}

static void require_running(const uint8_t *file, size_t length) {
    REQUIRE(running().length == length && memcmp(running().bytes, file, length) == 0);
    static const char *const graphs[] = {FIRST_INT8_GRAPH_NAME, FIRST_FLOAT_GRAPH_NAME, FIRST_INT8_GRAPH_NAME};
    for (int index = 0; index < 3; index++) {
        OK(cbm_session_open_skipping_weight_checksums(&session, &model, graphs[index], arena, sizeof arena, kernels));
        OK(cbm_session_self_test(&session));
    }
}
#define REQUIRE_RUNNING(file) require_running(file, sizeof file)

static cbm_status update(const uint8_t *file, size_t length, size_t altered_byte) {
    uint8_t chunk[61];
    OK(cbm_update_begin(&slots));
    for (size_t at = 0; at < length; at += sizeof chunk) {
        size_t chunk_bytes = length - at < sizeof chunk ? length - at : sizeof chunk;
        memcpy(chunk, file + at, chunk_bytes);
        if (altered_byte >= at && altered_byte - at < chunk_bytes) chunk[altered_byte - at] ^= 1;
        OK(cbm_update_write(&slots, chunk, chunk_bytes));
    }
    return cbm_update_finish(&slots, arena, sizeof arena);
}
#define UPDATE(file) update(file, sizeof file, NO_BYTE)

static void stage_and_survive_decay(const cbm_source *source) {
    bool was_whole;
    OK(cbm_stage(&model, source, region, sizeof region, &hooks));
    REQUIRE(running().bytes == region && checksums > 0);
    OK(cbm_restage(&model, source, region, sizeof region, &hooks, &was_whole));
    REQUIRE(was_whole);
    OK(cbm_model_check_whole(&model, &hooks));
    region[running().length - 100] ^= 4;
    REQUIRE(cbm_model_check_whole(&model, NULL) == CBM_ERROR_BAD_COPY);
    OK(cbm_restage(&model, source, region, sizeof region, NULL, &was_whole));
    REQUIRE(!was_whole);
}

static uint32_t hot_result(const cbm_hot_weights *hot) {
    const void *output;
    size_t output_bytes;
    OK(cbm_session_generate_inputs(&session, 1));
    OK(hot ? cbm_hot_weights_run(hot, &session) : cbm_session_run(&session));
    OK(cbm_session_output(&session, 0, &output, &output_bytes));
    return checksum(NULL, output, output_bytes / 4);
}

static void run_from_hot_weights(void) {
    static cbm_hot_weights hot;
    enum { BUDGET = 8 * 1024 };
    uint32_t graph;
    bool was_whole;
    OK(cbm_graph_find(&model, FIRST_FLOAT_GRAPH_NAME, &graph));
    OK(cbm_session_open(&session, &model, FIRST_FLOAT_GRAPH_NAME, arena, sizeof arena, kernels));
    OK(cbm_hot_weights_stage(&hot, &model, graph, region, BUDGET, &hooks));
    uint32_t from_flash = hot_result(NULL);
    REQUIRE(hot_result(&hot) == from_flash);
    memset(region, 0, BUDGET);
    REQUIRE(hot_result(&hot) != from_flash);
    OK(cbm_hot_weights_restage(&hot, &hooks, &was_whole));
    REQUIRE(!was_whole && hot_result(&hot) == from_flash);
}

int main(void) {
    cbm_boot boot;
    OK(cbm_slots_boot(&slots, &config, &model, &boot));
    if (!boot.has_model) OK(cbm_model_open(&model, first_model, sizeof first_model));
    board_report("start", &start_count, sizeof start_count);

    switch (start_count) {
    case 0: /* From the factory. Bad updates change nothing, and a good one is cut short. */
        REQUIRE(!boot.has_model && boot.passed_over == CBM_OK);
        OK(cbm_model_verify_signature(&model, keys, 1, FIRST_ROLLBACK_COUNTER));
        run_from_hot_weights();
        stage_and_survive_decay(&(cbm_source){.bytes = first_model, .length = sizeof first_model});
        REQUIRE(flushes == 0);
        REQUIRE(update(second_model, sizeof second_model, sizeof second_model - 100) == CBM_ERROR_ALTERED);
        REQUIRE(UPDATE(stranger_model) == CBM_ERROR_WRONG_KEY);
        REQUIRE(UPDATE(stripped_model) == CBM_ERROR_UNSIGNED);
        REQUIRE(UPDATE(older_model) == CBM_ERROR_ROLLBACK);
        REQUIRE_RUNNING(first_model);
        writes_until_cut = (sizeof second_model + 31) / 32 + 1; /* in the middle of the commit */
        UPDATE(second_model);
        board_fail("the power was not cut");
    case 1:
        REQUIRE(!boot.has_model);
        REQUIRE_RUNNING(first_model);
        OK(UPDATE(second_model));
        reset();
    case 2: /* On trial, and not confirmed. */
        REQUIRE(boot.is_on_trial && cbm_update_begin(&slots) == CBM_ERROR_ON_TRIAL);
        REQUIRE_RUNNING(second_model);
        reset();
    case 3:
        REQUIRE(!boot.has_model && boot.passed_over == CBM_ERROR_NOT_CONFIRMED);
        REQUIRE_RUNNING(first_model);
        OK(UPDATE(second_model));
        reset();
    case 4:
        REQUIRE(boot.is_on_trial);
        REQUIRE_RUNNING(second_model);
        OK(cbm_slots_confirm(&slots));
        reset();
    default: /* Confirmed. It is read again through the driver, as from external flash. */
        REQUIRE(boot.has_model && !boot.is_on_trial && boot.passed_over == CBM_OK);
        REQUIRE(UPDATE(first_model) == CBM_ERROR_ROLLBACK);
        REQUIRE_RUNNING(second_model);
        flushes = 0;
        uint32_t offset = (uint32_t)((const uint8_t *)running().bytes - slot_memory);
        stage_and_survive_decay(&(cbm_source){.flash = &config.flash, .offset = offset});
        REQUIRE(flushes > 0);
        REQUIRE_RUNNING(second_model);
        return 0;
    }
}
