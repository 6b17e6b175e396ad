//! Ways into our code that Rust cannot spell. Their twins for x86-64 say what each is for.

pub const THUNK_SIZE: usize = 16;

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
            "adrp x4, {array} + ljprof_element_offset",
            "add x4, x4, :lo12:{array} + ljprof_element_offset",
            // What another thread has stored before this word has to be seen too.
            "ldar x16, [x4]",
            "br x16",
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

/// The seven arguments that come in registers go just below those that come on the stack.
macro_rules! with_listed_arguments {
    ($($name:ident => $target:ident),+) => {$(
        /// # Safety
        /// As for the C library's.
        #[cfg_attr(not(test), unsafe(no_mangle))]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, -80]!",
                ".cfi_def_cfa_offset 80",
                ".cfi_offset x29, -80",
                ".cfi_offset x30, -72",
                "mov x29, sp",
                "stp x0, x1, [sp, 16]",
                "stp x2, x3, [sp, 32]",
                "stp x4, x5, [sp, 48]",
                "stp x6, x7, [sp, 64]",
                "add x1, sp, 24",
                "bl {target}",
                "ldp x29, x30, [sp], 80",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
                "ret",
                ".cfi_endproc",
                target = sym $target,
            )
        }
    )+};
}

macro_rules! with_prelude {
    ($name:ident, $prelude:path) => {
        /// # Safety
        /// As for the C library's.
        #[cfg_attr(not(test), unsafe(no_mangle))]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, -48]!",
                ".cfi_def_cfa_offset 48",
                ".cfi_offset x29, -48",
                ".cfi_offset x30, -40",
                "mov x29, sp",
                "stp x0, x1, [sp, 16]",
                "str x2, [sp, 32]",
                "bl {prelude}",
                "mov x16, x0",
                "ldp x0, x1, [sp, 16]",
                "ldr x2, [sp, 32]",
                "ldp x29, x30, [sp], 48",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
                "br x16",
                ".cfi_endproc",
                prelude = sym $prelude,
            )
        }
    };
}

pub(crate) use {thunks, with_listed_arguments, with_prelude};
