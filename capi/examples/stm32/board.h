/* Stands in for a vendor's start-up code and console. It talks to an emulator or a debugger by semihosting. */
#ifndef BOARD_H
#define BOARD_H

#include <stddef.h>

/* Prints a line: the key, a space, and the bytes in hexadecimal. */
void board_report(const char *key, const void *bytes, size_t length);

/* Reports the message, and stops. */
__attribute__((noreturn)) void board_fail(const char *message);

#endif
