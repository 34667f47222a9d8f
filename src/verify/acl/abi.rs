//! Calls a C function whose signature is known only at run time.
//!
//! On Linux, both x86-64 and AArch64 pass integers and floats in separate sets of registers, and what does not fit
//! in 8-byte stack slots, in order. The caller cleans up, so a function ignores arguments beyond its own. One
//! function type that fills every register and enough slots can therefore call any function of scalars and pointers.

use anyhow::{Result, ensure};

const INTEGER_REGISTER_COUNT: usize = if cfg!(target_arch = "aarch64") { 8 } else { 6 };
const FLOAT_REGISTER_COUNT: usize = 8;
const STACK_SLOT_COUNT: usize = 96;

pub type FunctionPointer = unsafe extern "C" fn();

/// The bits of an argument, and the kind of register that takes them.
#[derive(Debug, Clone, Copy)]
pub enum ArgumentWord {
    Integer(u64),
    Float(u64),
}

impl From<usize> for ArgumentWord {
    fn from(value: usize) -> Self {
        Self::Integer(value as u64)
    }
}

impl From<i64> for ArgumentWord {
    fn from(value: i64) -> Self {
        Self::Integer(value as u64)
    }
}

impl<T> From<*const T> for ArgumentWord {
    fn from(pointer: *const T) -> Self {
        pointer.expose_provenance().into()
    }
}

impl<T> From<*mut T> for ArgumentWord {
    fn from(pointer: *mut T) -> Self {
        pointer.expose_provenance().into()
    }
}

impl From<f64> for ArgumentWord {
    fn from(value: f64) -> Self {
        Self::Float(value.to_bits())
    }
}

impl From<f32> for ArgumentWord {
    fn from(value: f32) -> Self {
        Self::Float(value.to_bits().into())
    }
}

/// Returns the integer result register.
///
/// # Safety
/// `arguments` must be valid for `function`.
pub(crate) unsafe fn call_function(function: FunctionPointer, arguments: &[ArgumentWord]) -> Result<usize> {
    // The integer registers, and then the stack.
    let mut words = [0_u64; 8 + STACK_SLOT_COUNT];
    let mut floats = [0.0; FLOAT_REGISTER_COUNT];
    let (mut integer_count, mut float_count, mut next_slot) = (0, 0, INTEGER_REGISTER_COUNT);
    for argument in arguments {
        match *argument {
            ArgumentWord::Integer(bits) if integer_count < INTEGER_REGISTER_COUNT => {
                words[integer_count] = bits;
                integer_count += 1;
            }
            ArgumentWord::Float(bits) if float_count < FLOAT_REGISTER_COUNT => {
                floats[float_count] = f64::from_bits(bits);
                float_count += 1;
            }
            ArgumentWord::Integer(bits) | ArgumentWord::Float(bits) => {
                ensure!(
                    next_slot < INTEGER_REGISTER_COUNT + STACK_SLOT_COUNT,
                    "the call needs more than {STACK_SLOT_COUNT} stack slots for its arguments"
                );
                words[next_slot] = bits;
                next_slot += 1;
            }
        }
    }
    // An array would be passed by reference on AArch64, so each word is an argument of its own.
    macro_rules! call_with_words {
        ($($group:literal)*) => {{
            type WidestFunction = unsafe extern "C" fn(
                f64, f64, f64, f64, f64, f64, f64, f64,
                $(call_with_words!(@word $group), u64, u64, u64, u64, u64, u64, u64),*
            ) -> usize;
            let [f0, f1, f2, f3, f4, f5, f6, f7] = floats;
            // SAFETY: see the module's comment; the caller guarantees that `arguments` are valid.
            unsafe {
                std::mem::transmute::<FunctionPointer, WidestFunction>(function)(
                    f0, f1, f2, f3, f4, f5, f6, f7,
                    $(
                        words[$group], words[$group + 1], words[$group + 2], words[$group + 3],
                        words[$group + 4], words[$group + 5], words[$group + 6], words[$group + 7]
                    ),*
                )
            }
        }};
        (@word $group:literal) => { u64 };
    }
    Ok(call_with_words!(0 8 16 24 32 40 48 56 64 72 80 88 96))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// More integers and floats than there are registers, interleaved, with narrow ones on the stack.
    #[rustfmt::skip]
    extern "C" fn format_mixed_arguments(
        a: i64, b: f64, c: bool, d: f32, e: i64, f: f64, g: i64, h: f64, i: i64, j: f64, k: i64, l: f64, m: i64,
        n: f64, o: i64, p: f64, q: i32, r: f32, s: bool, t: f64, out: *mut String,
    ) -> i32 {
        // SAFETY: the test passes a live string.
        unsafe { *out = format!("{a} {b} {c} {d} {e} {f} {g} {h} {i} {j} {k} {l} {m} {n} {o} {p} {q} {r} {s} {t}") };
        -7
    }

    #[test]
    fn arguments_are_passed_in_registers_and_on_the_stack() {
        let mut arguments: Vec<ArgumentWord> =
            (1..=10).flat_map(|n: i32| [i64::from(-n).into(), (f64::from(n) + 0.5).into()]).collect();
        (arguments[2], arguments[18]) = (1_i64.into(), 0_i64.into());
        (arguments[3], arguments[17]) = (2.5_f32.into(), 9.5_f32.into());
        let mut received_arguments = String::new();
        arguments.push((&raw mut received_arguments).into());
        // SAFETY: the arguments are those of `mixed`.
        let status = unsafe {
            call_function(
                std::mem::transmute::<*const (), FunctionPointer>(format_mixed_arguments as *const ()),
                &arguments,
            )
        };
        assert_eq!(status.unwrap() as i32, -7);
        assert_eq!(received_arguments, "-1 1.5 true 2.5 -3 3.5 -4 4.5 -5 5.5 -6 6.5 -7 7.5 -8 8.5 -9 9.5 false 10.5");
    }
}
