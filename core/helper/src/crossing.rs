//! How the values of one signature pass between the two processes.
//!
//! The script fills a *flat* frame, in which each value is whole and has room for any address. The helper moves its
//! bytes to where they travel, by a list that the script made. So it needs no types.

use callbridge_describe::abi::{self, Passing, Placement};
use callbridge_describe::types::{Kind, Signature, Type};
use callbridge_native::sys::{Backend, Recipe};
use serde::{Deserialize, Serialize};

use crate::{Result, Target};

/// All that the helper knows of a signature.
#[derive(Serialize, Deserialize)]
pub struct Crossing {
    pub(crate) recipe: Recipe,
    pub(crate) moves: Moves,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Moves {
    pub arguments: Vec<Move>,
    pub result: Vec<Move>,
    /// The size of the arguments and the result in a flat frame.
    pub flat_size: usize,
    /// The result lies first there, in so many bytes.
    pub result_size: usize,
    /// Each pointer in a flat frame that is to point to an offset in the same frame.
    pub cells: Vec<(usize, usize)>,
}

/// Some bytes of one value.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Move {
    /// Where they lie in a flat frame.
    pub flat: usize,
    /// Where they travel, or their address does.
    pub at: u32,
    pub size: usize,
    /// How many go towards C, which counts on small integers being extended.
    pub room: usize,
    /// Where a caller keeps them, if their address travels.
    pub copy: Option<u32>,
}

impl Crossing {
    /// That for calls of `signature` with these `variadic` types, and the placement of its flat frames.
    pub fn new(
        target: Target,
        signature: &Signature,
        variadic: &[Type],
        backend: Backend,
    ) -> Result<(Self, Placement)> {
        let (recipe, flat) = (
            Recipe::new(target, signature, variadic, backend)?,
            abi::place_flat(target, signature, variadic)?,
        );
        let types = signature.params.iter().map(|param| &param.ty).chain(variadic);
        let mut arguments = Vec::new();
        for ((ty, real), flat) in types.zip(&recipe.placement.args).zip(&flat.args) {
            let extent = if *ty.kind() == Kind::VaList { target.pointer() } else { ty.extent(target)? };
            arguments.extend(moves(real, flat, extent.size as usize));
        }
        let result_size = flat.result_size as usize;
        let moves = Moves {
            arguments,
            result: moves(&recipe.placement.result, &flat.result, result_size),
            flat_size: flat.frame.size as usize,
            result_size: result_size.next_multiple_of(16),
            cells: Vec::new(),
        };
        Ok((Self { recipe, moves }, flat))
    }

    /// Makes the pointer `at` an offset in a flat frame point to the `cell` at another, and has the frame come back whole.
    pub fn point_into_frame(&mut self, at: usize, cell: usize) {
        self.moves.cells.push((at, cell));
    }
}

fn moves(real: &Passing, flat: &Passing, size: usize) -> Vec<Move> {
    let whole = Move { flat: flat.at() as usize, at: real.at(), size, room: size, copy: None };
    match *real {
        _ if size == 0 => Vec::new(),
        Passing::Ignored => Vec::new(),
        Passing::Whole { room, .. } => vec![Move { room: size.max(room.min(8) as usize), ..whole }],
        Passing::Indirect { copy, .. } => vec![Move { copy: Some(copy), ..whole }],
        Passing::Split(ref pieces) => Vec::from_iter(pieces.iter().map(|piece| {
            let (flat, size) = (whole.flat + piece.offset as usize, piece.size as usize);
            Move { flat, at: piece.at, size, room: size, copy: None }
        })),
    }
}
