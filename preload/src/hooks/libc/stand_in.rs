//! Defines exports that pass the host's call on to the C library.

use std::ffi::CStr;

/// Defines the module `originals` with these functions, and `resolve_originals`.
macro_rules! originals {
    ($($name:ident $(@ $version:ident)? ($($type:ty),*) -> $result:ty;)+) => {
        #[expect(non_upper_case_globals)]
        mod originals {
            #[allow(unused_imports, reason = "some signatures name no type")]
            use super::*;
            use $crate::hooks::libc::stand_in::c_name;
            use $crate::sys::next::Next;
            $(
                pub static $name: Next<unsafe extern "C-unwind" fn($($type),*) -> $result> =
                    // SAFETY: the macro's caller gives each function's signature.
                    unsafe { Next::new(c_name(concat!(stringify!($name), "\0"))) }
                        $(.of_version($version))?;
            )+
        }

        pub fn resolve_originals() {
            $(originals::$name.get();)+
        }
    };
}

/// Each export gives `$around` any arguments in brackets, and a closure that makes the call.
macro_rules! stand_ins {
    ($($around:ident $([$($shown:expr),+])?: $name:ident $(@ $version:ident)?
        ($($argument:ident: $type:ty),*) -> $result:ty, or $failure:expr;)+) => {
        $crate::hooks::libc::stand_in::originals! {
            $($name $(@ $version)? ($($type),*) -> $result;)+
        }

        $(
            /// # Safety
            /// As for the C library's.
            #[cfg_attr(not(test), unsafe(no_mangle))]
            pub unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
                let Some(original) = originals::$name.get() else { return $failure };
                // SAFETY: the host's own call, passed on.
                unsafe { $around($($($shown,)+)? || original($($argument),*)) }
            }
        )+
    };
}

/// Exports functions under the C library's names. Each is as unsafe as its namesake.
macro_rules! exports {
    ($([$($name:ident),+] $arguments:tt -> $result:ty $body:block)+) => {$($(
        /// # Safety
        /// As for the C library's.
        #[cfg_attr(not(test), unsafe(no_mangle))]
        pub unsafe extern "C-unwind" fn $name $arguments -> $result $body
    )+)+};
}

pub(super) use {exports, originals, stand_ins};

pub const fn c_name(name: &str) -> &CStr {
    match CStr::from_bytes_with_nul(name.as_bytes()) {
        Ok(name) => name,
        Err(_) => c"",
    }
}

/// Fails as a system call does.
pub fn fail(error: nix::Error) -> std::ffi::c_int {
    error.set();
    -1
}
