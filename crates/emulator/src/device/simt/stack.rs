//! The stacks of SIMT threads. A launch may need 100,000 at once, which is too many for a mapping and a guard page
//! each. So they are parts of large mappings, are reused, and the instrumentation detects an overflow.

use std::ops::Range;
use std::sync::Mutex;

use corosensei::stack::{Stack, StackPointer};
use memmap2::MmapOptions;

/// No power of two, so that the stacks use different cache sets.
const STACK_BYTES: usize = 200_000;
const STACKS_PER_MAPPING: usize = 32;

/// The part of a stack that is kept for the emulator's own frames.
pub const RESERVED_BYTES: usize = 64 << 10;

/// The lowest address of each unused stack.
static FREE_STACKS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

pub struct ThreadStack {
    start: usize,
}

impl ThreadStack {
    pub fn allocate() -> std::io::Result<Self> {
        let mut free_stacks = FREE_STACKS.lock().expect("no thread panics with the lock");
        if free_stacks.is_empty() {
            let mapping = MmapOptions::new().len(STACK_BYTES * STACKS_PER_MAPPING).no_reserve_swap().map_anon()?;
            mapping.advise(memmap2::Advice::NoHugePage).ok();
            let start = Box::leak(Box::new(mapping)).as_mut_ptr() as usize;
            free_stacks.extend((0..STACKS_PER_MAPPING).map(|index| start + index * STACK_BYTES));
        }
        Ok(Self { start: free_stacks.pop().expect("the list was refilled") })
    }

    pub fn get_addresses(&self) -> Range<usize> {
        self.start..self.start + STACK_BYTES
    }
}

impl Drop for ThreadStack {
    fn drop(&mut self) {
        FREE_STACKS.lock().expect("no thread panics with the lock").push(self.start);
    }
}

// SAFETY: the addresses are aligned, stay mapped and belong to this stack alone. It has no guard page: the Rust frames
// on it fit in `RESERVED_BYTES`, and the kernel's own frames are as unchecked as the rest of its native code.
unsafe impl Stack for ThreadStack {
    fn base(&self) -> StackPointer {
        StackPointer::new(self.get_addresses().end).expect("a mapping is not at address 0")
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.start).expect("a mapping is not at address 0")
    }
}
