#include "board.h"

#include <stdint.h>
#include <string.h>

/* From Arm's semihosting specification. */
enum { SYS_OPEN = 0x01, SYS_WRITE = 0x05, SYS_EXIT = 0x18, MODE_WRITE = 4 };
enum { EXIT_NORMALLY = 0x20026, EXIT_WITH_ERROR = 0x20023 };

extern uint32_t _sidata[], _sdata[], _edata[], _sbss[], _ebss[], _estack[];
int main(void);

static uintptr_t console;

static uintptr_t semihost(uintptr_t operation, uintptr_t argument) {
    register uintptr_t r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static void print(const char *text, size_t length) {
    uintptr_t arguments[] = {console, (uintptr_t)text, length};
    semihost(SYS_WRITE, (uintptr_t)arguments);
}

__attribute__((noreturn)) static void stop(uintptr_t reason) {
    for (;;) semihost(SYS_EXIT, reason);
}

void board_report(const char *key, const void *bytes, size_t length) {
    static const char digits[] = "0123456789abcdef";
    print(key, strlen(key));
    print(" ", 1);
    for (const uint8_t *byte = bytes; length > 0; byte++, length--) {
        print((char[]){digits[*byte >> 4], digits[*byte & 15]}, 2);
    }
    print("\n", 1);
}

void board_fail(const char *message) {
    board_report("failed", message, strlen(message));
    stop(EXIT_WITH_ERROR);
}

void Reset_Handler(void) {
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* CPACR: allow the FPU */
    __asm__ volatile("dsb\n isb" ::: "memory");
#endif
    for (volatile uint32_t *from = _sidata, *to = _sdata; to < _edata;) *to++ = *from++;
    for (volatile uint32_t *to = _sbss; to < _ebss;) *to++ = 0;
    uintptr_t arguments[] = {(uintptr_t) ":tt", MODE_WRITE, 3};
    console = semihost(SYS_OPEN, (uintptr_t)arguments);
    stop(main() == 0 ? EXIT_NORMALLY : EXIT_WITH_ERROR);
}

static void on_fault(void) { board_fail("a hard fault"); }

__attribute__((section(".isr_vector"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[3])(void);
} vectors = {_estack, {Reset_Handler, on_fault, on_fault}};
