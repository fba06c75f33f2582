//! Short functions on AArch64.
//!
//! `ret` jumps to `x30`, so only code that leaves that register alone is proved. That rules out all calls but tail calls.

use smallvec::smallvec;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction, Opcode, Operand, SizeCode};

use super::{Code, Successors, all_paths_end};

const LINK: u16 = 30;

/// Whether the function at `address` is short.
pub fn is_short_on_aarch64(address: u64, code: Code<'_>) -> bool {
    all_paths_end(address, &mut |&address| {
        let bytes = code(address).first_chunk::<4>()?;
        step(
            address,
            u32::from_le_bytes(*bytes),
            &InstDecoder::default().decode(&mut U8Reader::new(bytes)).ok()?,
        )
    })
}

fn step(address: u64, word: u32, instruction: &Instruction) -> Option<Successors<u64>> {
    /// `nop`, the four forms of `bti`, and signing and checking the return address with either key.
    const HARMLESS_HINTS: [u32; 9] = [0, 32, 34, 36, 38, 25, 27, 29, 31];
    let next = address.wrapping_add(4);
    let target = instruction.operands.iter().find_map(|operand| match operand {
        Operand::PCOffset(offset) => Some(address.wrapping_add_signed(*offset)),
        _ => None,
    });
    // One group of encodings has all branches, exceptions and system instructions. Of that, only these pass.
    if word >> 26 & 0b111 == 0b101 {
        return match (instruction.opcode, instruction.operands[0]) {
            (Opcode::B, _) => Some(smallvec![target?]),
            (Opcode::Bcc(_) | Opcode::CBZ | Opcode::CBNZ | Opcode::TBZ | Opcode::TBNZ, _) => {
                Some(smallvec![target?, next])
            }
            (Opcode::RET, Operand::Register(SizeCode::X, LINK)) | (Opcode::RETAA | Opcode::RETAB, _) => {
                Some(Successors::new())
            }
            (Opcode::DMB(_), _) => Some(smallvec![next]),
            // `mrs` of the thread's pointer is how its variables are found.
            _ if word & !0x1f == 0xd53b_d040 && word & 0x1f != u32::from(LINK) => Some(smallvec![next]),
            _ => HARMLESS_HINTS.iter().any(|hint| word == 0xd503_201f | hint << 5).then(|| smallvec![next]),
        };
    }
    // The first group holds `udf`, and a copy or a fill of any length is one instruction of another.
    let is_reserved_or_repeats = word >> 25 & 0b1111 < 0b0100 || word & 0x3b20_0c00 == 0x1900_0400;
    (!is_reserved_or_repeats && !instruction.operands.iter().any(names_link)).then(|| smallvec![next])
}

fn names_link(operand: &Operand) -> bool {
    match *operand {
        Operand::Register(_, register)
        | Operand::RegisterOrSP(_, register)
        | Operand::RegPreIndex(register, ..)
        | Operand::RegPostIndex(register, _)
        | Operand::RegPostIndexReg(register, _) => register == LINK,
        Operand::RegisterPair(_, first) => first | 1 == LINK | 1,
        _ => false,
    }
}
