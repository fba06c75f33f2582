//! Reading a `va_list`. An object of the type has [`Target::va_list`]'s extent.

use crate::target::{Arch, FloatFormat, Os};
use crate::types::{Kind, Type};
use crate::{Result, Target, bail};

/// Whether a `va_list` is a record that a parameter points to, rather than a pointer itself.
pub fn is_record(target: Target) -> bool {
    target.va_list().size > target.pointer_size()
}

/// What [`next`] must know of an argument's type.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Scalar {
    format: Option<FloatFormat>,
    size: usize,
}

impl Scalar {
    /// That of the promoted type `ty`.
    pub fn new(target: Target, ty: &Type) -> Result<Self> {
        let format = match ty.kind() {
            Kind::Float(float) => Some(target.float_format(*float)),
            Kind::Bool | Kind::Int(_) | Kind::Enum(_) | Kind::Pointer(_) => None,
            _ => bail!(Type, "only numbers and pointers can be read from a va_list, not '{ty}'"),
        };
        Ok(Self { format, size: ty.extent(target)?.size as usize })
    }
}

/// `va_arg`: the bytes of the next argument.
///
/// # Safety
/// `list` points to an aligned `va_list` object whose next argument is such a scalar.
pub unsafe fn next(list: *mut u8, Scalar { format, size }: Scalar) -> [u8; 16] {
    let (target, mut bytes) = (Target::HOST, [0; 16]);
    // SAFETY: each arm views `list` as this platform's `va_list`, which holds the argument.
    unsafe {
        let from = match (target.arch, target.os) {
            (Arch::X86_64, Os::Windows) if size > 8 => {
                take(&mut *list.cast(), 8, 8).cast::<*const u8>().read()
            }
            (Arch::X86_64, Os::Linux | Os::MacOs) => (*list.cast::<SystemV>()).next(format, size),
            (Arch::Aarch64, Os::Linux) => (*list.cast::<Aapcs>()).next(format, size),
            (Arch::X86, _) if format != Some(FloatFormat::Quad) => take(&mut *list.cast(), size, 4),
            _ => take(&mut *list.cast(), size, size),
        };
        bytes[..size].as_mut_ptr().copy_from(from, size);
    }
    bytes
}

/// Steps `stack` over the words of one argument, and gives its address.
fn take(stack: &mut *const u8, size: usize, align: usize) -> *const u8 {
    let start = stack.map_addr(|address| address.next_multiple_of(align));
    *stack = start.wrapping_add(size.next_multiple_of(size_of::<usize>()));
    start
}

/// The offsets count up through `saved`: six integer registers, then eight vector ones.
#[repr(C)]
struct SystemV {
    integer_offset: u32,
    vector_offset: u32,
    stack: *const u8,
    saved: *const u8,
}

impl SystemV {
    fn next(&mut self, format: Option<FloatFormat>, size: usize) -> *const u8 {
        let (offset, step, end) = match format {
            None => (&mut self.integer_offset, size.max(8) as u32, 48),
            Some(_) => (&mut self.vector_offset, 16, 176),
        };
        if format == Some(FloatFormat::X87) || offset.saturating_add(step) > end {
            return take(&mut self.stack, size, size);
        }
        *offset += step;
        self.saved.wrapping_add((*offset - step) as usize)
    }
}

/// The offsets count up to zero, from below the end of each kind of saved register.
#[repr(C)]
struct Aapcs {
    stack: *const u8,
    integers_end: *const u8,
    vectors_end: *const u8,
    integer_offset: i32,
    vector_offset: i32,
}

impl Aapcs {
    fn next(&mut self, format: Option<FloatFormat>, size: usize) -> *const u8 {
        let (offset, step, end) = match format {
            None => (&mut self.integer_offset, size.max(8) as i32, self.integers_end),
            Some(_) => (&mut self.vector_offset, 16, self.vectors_end),
        };
        let start = ((*offset).min(0) + step - 1) & -step;
        *offset = (start + step).min(0);
        if start < 0 { end.wrapping_offset(start as isize) } else { take(&mut self.stack, size, size) }
    }
}
