/* QEMU cannot program a chip's flash, so RAM stands in for it, with NOR's rules. The context is the address. */
#include <string.h>

#include "board.h"
#include "cbm.h"

static inline int ram_read(void *base, uint32_t offset, uint8_t *bytes, size_t length) {
    memcpy(bytes, (uint8_t *)base + offset, length);
    return 0;
}

static inline int ram_write(void *base, uint32_t offset, const uint8_t *bytes, size_t length) {
    uint32_t *words = (uint32_t *)base + offset / 4;
    for (size_t index = 0; index < length / 4; index++) {
        if (words[index] != 0xFFFFFFFF) board_fail("a word of flash was written without an erase");
        words[index] = ((const uint32_t *)bytes)[index];
    }
    return 0;
}

static inline int ram_erase(void *base, uint32_t offset, size_t length) {
    memset((uint8_t *)base + offset, 0xFF, length);
    return 0;
}

/* With an STM32F4's write size and smallest sectors. */
#define RAM_FLASH(address, size, write_function)                                                  \
    {                                                                                             \
        .context = address, .base = address, .total_size = size, .read_size = 1, .write_size = 4, \
        .erase_size = 16 * 1024, .read = ram_read, .write = write_function, .erase = ram_erase    \
    }
