/* A 32-bit x86 program that needs no C library, and exits at once. */
void _start(void) { __asm__ volatile("int $0x80" : : "a"(1), "b"(0)); }
