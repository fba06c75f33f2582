//! Describing a signature to libffi, which knows only scalars and structs with no packing, unions or bit-fields.
//!
//! Every other value gets a *stand-in*: a type that libffi does know, and that the processor's ABI passes
//! in the same way. libffi then chooses the registers and the stack slots. A value with no stand-in is refused.

use libffi::raw::{self, FFI_TYPE_DOUBLE, FFI_TYPE_FLOAT, FFI_TYPE_LONGDOUBLE, FFI_TYPE_UINT64, ffi_abi};

use crate::abi::{self, Passing, X87, x86, x86_64};
use crate::target::{Arch, Os, Target, Toolchain};
use crate::types::{Convention, Kind, Signature, Type};
use crate::{Result, bail, error};

/// The `libffi` crate has no name for it.
const FFI_TYPE_UINT128: u16 = 16;

/// A type as libffi is told of it.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct StandIn {
    pub kind: u16,
    pub size: u32,
    pub align: u32,
    pub members: Vec<StandIn>,
}

fn scalar(kind: u16, size: u32) -> StandIn {
    StandIn { kind, size, align: size.max(1), members: Vec::new() }
}

fn float(size: u32) -> StandIn {
    let kind = if size == 4 { FFI_TYPE_FLOAT } else { FFI_TYPE_DOUBLE };
    scalar(if size > 8 { FFI_TYPE_LONGDOUBLE } else { kind }, size)
}

/// libffi takes the size as it is given, and looks at the members only to choose registers.
fn record(size: u32, align: u32, members: Vec<StandIn>) -> StandIn {
    StandIn { kind: raw::FFI_TYPE_STRUCT, size, align, members }
}

/// A struct of integers.
fn words(size: u32, align: u32) -> StandIn {
    record(size, align, vec![scalar(FFI_TYPE_UINT64, 8)])
}

/// libffi's convention, its result, and its arguments in its order, each with its index in the call.
type Description = (ffi_abi, StandIn, Vec<(usize, StandIn)>);

/// Describes a call of `signature` whose variadic arguments have the promoted types `variadic`.
pub fn of_call(target: Target, signature: &Signature, variadic: &[Type]) -> Result<Description> {
    let placement = abi::place(target, signature, variadic)?;
    if abi::result_position(target, signature).is_some() {
        bail!(Declaration, "libffi does not follow Microsoft's rules for the result of this C++ function");
    }
    let is_cdecl = signature.variadic && target.arch == Arch::X86;
    let convention = if is_cdecl { Convention::C } else { target.convention(signature.convention) };
    let abi = match convention {
        Convention::C => raw::ffi_abi_FFI_DEFAULT_ABI,
        #[cfg(all(target_arch = "x86_64", unix))]
        Convention::MsAbi => raw::ffi_abi_FFI_GNUW64,
        #[cfg(target_arch = "x86")]
        _ if let Some(abi) = x86_abi(convention, &placement) => abi,
        _ => bail!(Declaration, "libffi does not follow the {convention:?} convention for this signature"),
    };
    let is_win64 = convention == Convention::MsAbi || target.os == Os::Windows;
    let describe = |ty: &Type, passing, x87| {
        let refused = || error!(Declaration, "libffi cannot pass or return '{ty}' by value on {target}");
        of_value(target, is_win64, ty, passing, x87)?.ok_or_else(refused)
    };
    let result = match placement.result {
        Passing::Ignored => scalar(raw::FFI_TYPE_VOID, 1),
        _ => describe(&signature.result, &placement.result, Some(placement.x87))?,
    };
    let args = signature.types().skip(1).chain(variadic).zip(&placement.args).enumerate();
    let args = args.filter(|(_, (_, passing))| **passing != Passing::Ignored);
    let args = args.map(|(index, (ty, passing))| Ok((index, describe(ty, passing, None)?)));
    let mut args = args.collect::<Result<Vec<_>>>()?;
    if convention == Convention::Pascal {
        args.reverse();
    } else if target.arch == Arch::Arm && !signature.variadic {
        close_arm_registers(&result, &mut args);
    }
    Ok((abi, result, args))
}

/// On ARMv7, once an argument has missed the core registers, no later one gets any. libffi forgets that
/// if floating values went to the stack first, so an extra argument then takes the registers that are left.
fn close_arm_registers(result: &StandIn, args: &mut Vec<(usize, StandIn)>) {
    let float_size = |value: &StandIn| {
        let first = value.members.first().unwrap_or(value);
        matches!(first.kind, FFI_TYPE_FLOAT | FFI_TYPE_DOUBLE).then_some(first.size as usize)
    };
    let is_in_memory = result.kind == raw::FFI_TYPE_STRUCT && result.size > 4 && float_size(result).is_none();
    let (mut core_bytes, mut free_floats, mut is_stack_used) = (4 * u32::from(is_in_memory), 0xffff, false);
    for (position, (index, arg)) in args.iter().enumerate() {
        let end = core_bytes.next_multiple_of(arg.align) + arg.size.next_multiple_of(4);
        if let Some(step) = float_size(arg) {
            let mut runs = (0..16).step_by(step / 4).map(|first| ((1u32 << (arg.size / 4)) - 1) << first);
            let run = runs.find(|run| run & !free_floats == 0);
            (free_floats, is_stack_used) = (free_floats & !run.unwrap_or(0), is_stack_used || run.is_none());
        } else if end > 16 && core_bytes < 16 && is_stack_used {
            return args.insert(position + 1, (*index, words(16 - core_bytes, 4)));
        } else {
            core_bytes = end;
        }
    }
}

/// The convention under which libffi puts every argument where `placement` has it.
#[cfg(target_arch = "x86")]
fn x86_abi(convention: Convention, placement: &abi::Placement) -> Option<ffi_abi> {
    let hidden = matches!(placement.result, Passing::Indirect { .. }).then_some(placement.result.at());
    let (abi, registers): (_, &[u32]) = match convention {
        Convention::Fastcall => (raw::ffi_abi_FFI_FASTCALL, &[x86::ECX, x86::EDX]),
        Convention::Thiscall => (raw::ffi_abi_FFI_THISCALL, &[x86::ECX]),
        // libffi's Delphi conventions misplace the stack. Pascal is stdcall with the arguments reversed.
        Convention::Register if placement.stack_bytes > 0 => return None,
        Convention::Register => (raw::ffi_abi_FFI_REGISTER, &[x86::EAX, x86::EDX, x86::ECX]),
        _ => (raw::ffi_abi_FFI_STDCALL, &[]),
    };
    // libffi passes the result's address first, and never skips a register.
    let args = placement.args.iter().filter(|passing| **passing != Passing::Ignored).map(Passing::at);
    let used: Vec<_> = hidden.into_iter().chain(args).filter(|&at| at < x86::STACK).collect();
    (registers.starts_with(&used) && hidden.is_none_or(|at| at == *registers.first().unwrap_or(&x86::STACK)))
        .then_some(abi)
}

/// The stand-in for a value that travels by `passing`, if there is one. Only a result has an `x87`.
fn of_value(
    target: Target,
    is_win64: bool,
    ty: &Type,
    passing: &Passing,
    x87: Option<X87>,
) -> Result<Option<StandIn>> {
    let ty = &if *ty.kind() == Kind::VaList { ty.pointer() } else { Type::new(ty.kind().clone()) };
    let extent = ty.extent(target)?;
    let (size, align) = (extent.size as u32, extent.align as u32);
    let is_integer =
        size <= 8 && (ty.as_int().is_some() || matches!(ty.kind(), Kind::Bool | Kind::Pointer(_)));
    // libffi numbers its integers by size, each unsigned one before the signed one.
    let is_signed = ty.as_int().is_some_and(|int| target.is_signed(int));
    let integer = || scalar(raw::FFI_TYPE_UINT8 + 2 * size.ilog2() as u16 + u16::from(is_signed), size);
    Ok(Some(match (target.arch, passing, x87) {
        // libffi aligns its stack and its copies to sixteen bytes and no more.
        _ if align > 16 => return Ok(None),
        (_, _, Some(X87::Single | X87::Double | X87::Extended)) => float(size),
        (_, _, Some(X87::ComplexExtended)) => {
            StandIn { kind: raw::FFI_TYPE_COMPLEX, ..record(size, align, vec![float(16)]) }
        }
        // On Windows, libffi would look for a small record in registers.
        (Arch::X86, Passing::Indirect { .. }, Some(_)) => words(size.max(12), 4),
        (Arch::X86, _, Some(_)) => integer(),
        // libffi passes nothing by reference here, and aligns the stack only for some records.
        (Arch::X86, Passing::Indirect { .. }, None) => return Ok(None),
        (Arch::X86, ..) if align == 16 && target.toolchain == Toolchain::Gnu => return Ok(None),
        (Arch::X86, ..) if passing.at() < x86::STACK => integer(),
        // Floating values are the only ones that libffi puts on the stack without using up registers.
        (Arch::X86, ..) if size <= 4 => float(4),
        (Arch::X86, ..) => StandIn { size: size.next_multiple_of(4), align: 4, ..float(8) },
        _ if is_integer => integer(),
        _ if matches!(ty.kind(), Kind::Float(_)) && matches!(size, 4 | 8) => float(size),
        // Its closures return only half of `xmm0`.
        (Arch::X86_64, Passing::Whole { room: 16, .. }, _) if is_win64 => return Ok(None),
        (Arch::X86_64, ..) if is_win64 => words(size, align),
        (Arch::X86_64, ..) => return Ok(system_v(size, align, passing)),
        (Arch::Arm | Arch::Aarch64, ..) => match abi::aarch64::composition(target, ty)? {
            // libffi loads no half-precision register but the first, and on ARMv7 no quadword.
            (Some(2), _) if size > 2 => return Ok(None),
            (Some(16), _) if target.arch == Arch::Arm || target.os != Os::Linux => return Ok(None),
            (Some(member), align) => {
                record(size.max(4), align, vec![float(member.max(4)); (size / member) as usize])
            }
            // Only for an integer does libffi start at an even register.
            (None, 16) if (9..=16).contains(&size) => scalar(FFI_TYPE_UINT128, 16),
            // It would align a record's address as it does the record, so the size keeps the copies aligned.
            (None, _) if size > 16 && target.arch == Arch::Aarch64 => words(size.next_multiple_of(16), 8),
            (None, align) => words(size, align),
        },
    }))
}

/// A struct whose members have System V's classes for the value, read back from the registers that it takes.
fn system_v(size: u32, align: u32, passing: &Passing) -> Option<StandIn> {
    use x86_64::{FLOAT_RESULT, HIGH_HALVES, INTEGER_RESULT, LOW_HALVES, STACK};
    let pieces: Vec<_> = match *passing {
        Passing::Whole { at, .. } if at < STACK => {
            (0..size).step_by(8).map(|offset| (offset, at + offset)).collect()
        }
        Passing::Split(ref pieces) => pieces.iter().map(|piece| (piece.offset, piece.at)).collect(),
        // A member of more than 32 bytes puts any struct in memory.
        _ => return Some(record(size, align, vec![record(40, 8, Vec::new())])),
    };
    let member = |(index, (offset, at)): (u32, _)| match at {
        _ if offset != 8 * index => None,
        ..LOW_HALVES | INTEGER_RESULT..FLOAT_RESULT => Some(scalar(FFI_TYPE_UINT64, 8)),
        // libffi leaves the high halves of the vector registers alone.
        _ => (at < HIGH_HALVES || at >= FLOAT_RESULT && at % 16 == 0).then(|| scalar(FFI_TYPE_DOUBLE, 8)),
    };
    let members = (0..).zip(pieces).map(member).collect::<Option<Vec<_>>>()?;
    Some(record(8 * members.len() as u32, 8, members))
}
