/* Runs a model where it lies in flash, with no heap. `cbm embed --lang c --name network` makes network.h. */
#include <string.h>

#include "board.h"
#include "cbm.h"
#include "network.h"

CBM_ALIGNED static uint8_t arena[NETWORK_ARENA_BYTES];
static const cbm_kernel *const kernels[] = NETWORK_KERNELS;
static cbm_model model;
static cbm_session session;

static void check(cbm_status status) {
    char message[CBM_MESSAGE_BYTES];
    if (status != CBM_OK) board_fail(cbm_status_message(status, message, sizeof message));
}

int main(void) {
    check(cbm_model_open(&model, network_model, sizeof network_model));
    check(cbm_session_open(&session, &model, NULL, arena, sizeof arena, kernels));
    check(cbm_session_self_test(&session));
    board_report("self_test", NULL, 0);

    /* A sensor's driver can write straight into the arena. */
    for (uint32_t index = 0; index < NETWORK_INPUT_COUNT; index++) {
        void *input;
        size_t input_bytes;
        check(cbm_session_input(&session, index, &input, &input_bytes));
        memset(input, 0, input_bytes);
    }
    check(cbm_session_run(&session));

    const void *output;
    size_t output_bytes;
    check(cbm_session_output(&session, 0, &output, &output_bytes));
    board_report("output", output, output_bytes);
    return 0;
}
