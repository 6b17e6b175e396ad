//! All that depends on the processor, behind names that do not.

#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(all(target_arch = "x86_64", not(test)))]
pub(crate) use self::x86_64::linking::hidden_function;
#[cfg(target_arch = "x86_64")]
pub(crate) use self::x86_64::{
    abandon::abandon_call_on_stack,
    allocator_stubs::{STUB_SIZE, allocator_stubs},
    code::{JUMP_REACH, JUMP_SIZE, PADDING, jump, move_entry, stub},
    context::{Interrupt, registers},
    detour::{Detour, FILTER_SHIFT, Gate, replace_at_site},
    entries::{THUNK_SIZE, thunks, with_listed_arguments, with_prelude},
    loads::{fail_load, is_refused_instruction, load},
    platform::{
        ADDRESS_BITS, FIRST_VERSION, JumpBuffer, LOADER, PAGE, SLOT_RELOCATIONS, SPAWN_VERSION,
    },
    signal_frame::{RESTORER_FLAG, SignalFrame, signal_entry},
    system_call::{SIGNAL_RETURN, system_call},
    thread::{THREAD_BLOCK_BYTES, call_on_stack, thread_block},
    unwind::{
        CONTEXT_END_BYTES, EXCEPTION_REGISTER, LINK_REGISTER, RETURN_SLOT, context_end,
        linked_context,
    },
};
