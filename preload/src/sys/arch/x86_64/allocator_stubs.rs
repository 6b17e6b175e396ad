//! The code that stands in front of an allocator, and passes most calls on after a subtraction or
//! a look at a filter. It is part of the library, so it has unwind tables and needs no new
//! executable memory.

/// Two cache lines: one for a new block, and one for a free or a resize.
pub const STUB_SIZE: usize = 128;

/// Defines the symbol `ljprof_stubs`, with a stub for each of the first `count` elements of a static
/// array, and then one that gets its element as a fifth argument.
///
/// A stub takes `(data, block, old_size, new_size)`, and uses these fields of its element:
///
/// | field | holds |
/// |---|---|
/// | `original` | the allocator |
/// | `countdown` | bytes, from which it takes each new size |
/// | `filter`, `filter_mask` | a bit for every 16 bytes of addresses, and its size in bytes less one |
///
/// If the block's bit is set, or the countdown would end, it changes nothing and jumps to `stopped`.
/// If the allocator gives null, it jumps to `refused`, which gets `new_size` in its usual place: 0
/// for a free of no block. Both get the element as a fifth argument.
macro_rules! allocator_stubs {
    ($array:ident: [$element:ty; $count:expr], $stopped:path, $refused:path) => {
        std::arch::global_asm!(
            // On the usual paths no branch touches a 32-byte boundary, where Skylake would have to
            // decode it each time.
            ".macro ljprof_stub is_shared, element:vararg",
            ".balign {size}",
            ".cfi_startproc",
            "9: test rsi, rsi",
            "jnz 6f",
            "2: sub qword ptr [\\element + {countdown}], rcx",
            "jbe 4f",
            "push rcx",
            ".cfi_adjust_cfa_offset 8",
            ".rept 2 * \\is_shared",
            "push r8",
            ".cfi_adjust_cfa_offset 8",
            ".endr",
            "call qword ptr [\\element + {original}]",
            ".rept 2 * \\is_shared",
            "pop r8",
            ".cfi_adjust_cfa_offset -8",
            ".endr",
            "pop rcx",
            ".cfi_adjust_cfa_offset -8",
            "test rax, rax",
            "jz 3f",
            "ret",
            "3: lea r8, [\\element]",
            "jmp {refused}",
            "4: add qword ptr [\\element + {countdown}], rcx",
            "jmp 7f",
            // The block's byte of the filter has some bit set, which is seldom its own.
            "5: movzx eax, byte ptr [rax]",
            "mov r9d, esi",
            "shr r9d, 4",
            "and r9d, 7",
            "bt eax, r9d",
            "jc 7f",
            "jmp 8f",
            ".org 9b + 78, 0xcc",
            "6: mov eax, esi",
            "shr eax, 7",
            "and eax, dword ptr [\\element + {filter_mask}]",
            "add rax, qword ptr [\\element + {filter}]",
            "cmp byte ptr [rax], 0",
            "jne 5b",
            "8: test rcx, rcx",
            "jnz 2b",
            "jmp qword ptr [\\element + {original}]",
            "7: lea r8, [\\element]",
            "jmp {stopped}",
            ".cfi_endproc",
            ".endm",

            ".text",
            ".balign {size}",
            ".globl ljprof_stubs",
            ".hidden ljprof_stubs",
            ".type ljprof_stubs, @function",
            "ljprof_stubs:",
            ".set ljprof_stub_index, 0",
            ".rept {count}",
            "ljprof_stub 0, rip + {array} + ljprof_stub_index * {element_size}",
            ".set ljprof_stub_index, ljprof_stub_index + 1",
            // It fails to assemble if a stub outgrows its place.
            ".org ljprof_stubs + ljprof_stub_index * {size}, 0xcc",
            ".endr",
            "ljprof_stub 1, r8",
            ".size ljprof_stubs, . - ljprof_stubs",
            size = const $crate::sys::arch::STUB_SIZE,
            count = const $count,
            element_size = const size_of::<$element>(),
            original = const std::mem::offset_of!($element, original),
            countdown = const std::mem::offset_of!($element, countdown),
            filter = const std::mem::offset_of!($element, filter),
            filter_mask = const std::mem::offset_of!($element, filter_mask),
            array = sym $array,
            stopped = sym $stopped,
            refused = sym $refused,
        );
    };
}

pub(crate) use allocator_stubs;
