//! Ways into our code that Rust cannot spell.

pub const THUNK_SIZE: usize = 16;

/// Defines the symbol `ljprof_thunks`, with a thunk for each element of a static array. Each
/// passes its element as a fifth argument, and jumps through that element's first word.
macro_rules! thunks {
    ($array:ident: [$element:ty; $count:expr]) => {
        std::arch::global_asm!(
            ".text",
            ".balign {size}",
            ".globl ljprof_thunks",
            ".hidden ljprof_thunks",
            "ljprof_thunks:",
            ".cfi_startproc",
            ".set ljprof_element_offset, 0",
            ".rept {count}",
            "lea r8, [rip + {array} + ljprof_element_offset]",
            "jmp qword ptr [r8]",
            ".balign {size}",
            ".set ljprof_element_offset, ljprof_element_offset + {element_size}",
            ".endr",
            ".cfi_endproc",
            size = const $crate::sys::arch::THUNK_SIZE,
            count = const $count,
            element_size = const size_of::<$element>(),
            array = sym $array,
        );
    };
}

/// Stable Rust cannot take variable arguments. Pushed where the return address was, the five that
/// come in registers form one list with those that come on the stack.
macro_rules! with_listed_arguments {
    ($($name:ident => $target:ident),+) => {$(
        /// # Safety
        /// As for the C library's.
        #[cfg_attr(not(test), unsafe(no_mangle))]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 40",
                ".cfi_def_cfa_offset 48",
                "mov rax, [rsp + 40]",
                "mov [rsp], rax",
                ".cfi_offset rip, -48",
                "mov [rsp + 8], rsi",
                "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx",
                "mov [rsp + 32], r8",
                "mov [rsp + 40], r9",
                "lea rsi, [rsp + 8]",
                "call {target}",
                "mov rcx, [rsp]",
                "mov [rsp + 40], rcx",
                ".cfi_offset rip, -8",
                "add rsp, 40",
                ".cfi_def_cfa_offset 8",
                "ret",
                ".cfi_endproc",
                target = sym $target,
            )
        }
    )+};
}

/// For a function that can have no frame of ours above it: it returns twice or never, or looks at
/// who calls it. The prelude gets its arguments, three at most, and gives the address at which to go on.
macro_rules! with_prelude {
    ($name:ident, $prelude:path) => {
        /// # Safety
        /// As for the C library's.
        #[cfg_attr(not(test), unsafe(no_mangle))]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 24",
                ".cfi_def_cfa_offset 32",
                "mov [rsp], rdi",
                "mov [rsp + 8], rsi",
                "mov [rsp + 16], rdx",
                "call {prelude}",
                "mov rdx, [rsp + 16]",
                "mov rdi, [rsp]",
                "mov rsi, [rsp + 8]",
                "add rsp, 24",
                ".cfi_def_cfa_offset 8",
                "jmp rax",
                ".cfi_endproc",
                prelude = sym $prelude,
            )
        }
    };
}

pub(crate) use {thunks, with_listed_arguments, with_prelude};
