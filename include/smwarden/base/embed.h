/* Files that become part of the program. The makefile must list them as prerequisites. */
#pragma once

/* Defines `const char name[]` as the text of `parts`, which are EMBEDDED one after another. The
 * label is global, because link-time optimization may put its users in another object. */
#define EMBED(name, parts)                                                                        \
    __asm__(".pushsection .rodata\n.globl " #name "\n" #name ":\n" parts ".byte 0\n.popsection"); \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses) */
#define EMBEDDED(path) ".incbin \"" path "\"\n"
