//! All that depends on the processor, behind names that do not.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod gates;
mod load_table;
mod placing;
mod resumption;
mod thread_block;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
use self::aarch64 as processor;
pub(crate) use self::gates::{FILTER_SHIFT, Gate};
#[cfg(not(test))]
pub(crate) use self::processor::linking::hidden_function;
pub(crate) use self::processor::{
    abandon::abandon_call_on_stack,
    allocator_stubs::{STUB_SIZE, allocator_stubs},
    code::{
        JUMP_REACH, JUMP_SIZE, PADDING, before_stub, jump, move_entry, publish_code, site_of, stub,
    },
    context::{Interrupt, registers},
    detour::{detour, replace_at_site},
    entries::{THUNK_SIZE, thunks, with_listed_arguments, with_prelude},
    loads::{fail_load, is_refused_instruction, load},
    platform::{
        ADDRESS_BITS, FIRST_VERSION, JumpBuffer, LOADER, SLOT_RELOCATIONS, SPAWN_VERSION,
        code_guard, page_size,
    },
    signal_frame::{RESTORER_FLAG, SignalFrame, signal_entry},
    system_call::{SIGNAL_RETURN, system_call},
    thread::call_on_stack,
    unwind::{
        CONTEXT_END_BYTES, EXCEPTION_REGISTER, LINK_REGISTER, ReturnRule, VENDOR, context_end,
        interrupted_by_signal, linked_context, unsigned_bits,
    },
};
pub(crate) use self::thread_block::{THREAD_BLOCK_BYTES, thread_block};
#[cfg(target_arch = "x86_64")]
use self::x86_64 as processor;

/// No page is smaller.
pub const SMALLEST_PAGE: usize = 4096;
