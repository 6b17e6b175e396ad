//! Names for the linker.

/// Gives a function a name that the rest of this library links to, and that is not exported.
#[cfg(not(test))]
macro_rules! hidden_function {
    ($name:literal, $function:path) => {
        std::arch::global_asm!(
            ".text",
            ".balign 4",
            concat!(".globl ", $name),
            concat!(".hidden ", $name),
            concat!(".type ", $name, ", %function"),
            concat!($name, ": b {}"),
            sym $function,
        );
    };
}

#[cfg(not(test))]
pub(crate) use hidden_function;
