//! A signature, compiled to where each value goes and how it gets there.

use std::sync::{Arc, OnceLock};

use super::{Form, Kept, Namespace, Shape};
use crate::abi::Passing;
use crate::process::{Caller, Encoding, Passage};
use crate::types::{Bound, Direction, Int, Param, Signature, Type};
use crate::{Result, bail};

/// The room in a frame for one short list: enough for a 4 by 4 matrix.
pub(crate) const LIST_BYTES: usize = 128;
/// The room in a frame for the scalar of an out-parameter: enough for the widest complex number.
pub(crate) const CELL_BYTES: usize = 32;
/// The room after an output that was left out, in case C takes it for an array.
pub(crate) const FENCE_BYTES: usize = 1024;
/// The size of the largest frame that lies on the stack, where it is aligned to 16.
pub(crate) const STACK_FRAME: usize = 640;
/// How many plans one [`Variants`] remembers.
const MOST_VARIANTS: usize = 64;

/// The quick way to fill a slot. Each falls back on the full rules when a value is not plain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub(crate) enum Shortcut {
    /// An integer that is written as a whole machine word.
    Word,
    /// A 64-bit integer on a 32-bit machine.
    Long,
    F64,
    F32,
    /// A pointer to `const` bytes or `const void`, which a string may stand for as it is.
    Bytes,
    /// Any other pointer.
    Pointer,
    /// A record with no pointers, which travels in one piece.
    Record,
    None,
}

/// One argument, or the result.
pub(crate) struct Slot {
    pub shortcut: Shortcut,
    pub form: Form,
    /// Where in the frame the value is whole: in place, as a copy, or before it is split.
    pub at: usize,
    /// The values that fit, if it is an integer.
    pub range: (i64, i64),
    shape: Kept<Shape>,
    pub passing: Passing,
    pub direction: Direction,
    pub non_null: bool,
    /// Whether C could store, through this pointer, a pointer to what another argument holds.
    pub may_receive: bool,
    /// Whether it is or points to a `VARIANT` or a `SAFEARRAY`.
    pub is_automation: bool,
    /// The `N` of a parameter written `T name[N]`.
    pub length: Option<usize>,
    /// A length that other arguments give.
    pub bound: Option<Box<Bound>>,
    /// Where in the frame the scalar lies that an out-parameter points to.
    pub cell: Option<usize>,
    /// Whether [`FENCE_BYTES`] of zeros follow what an out-parameter points to.
    pub is_fenced: bool,
    /// Where in the frame a short list of numbers can go, and how many of them.
    pub list_room: Option<(usize, usize)>,
}

impl Slot {
    #[inline(always)]
    pub fn shape(&self) -> &Shape {
        self.shape.get()
    }
}

/// How to call functions of one signature, with one list of variadic types.
pub(crate) struct Plan {
    /// The fixed arguments, then the variadic ones.
    pub arguments: Box<[Slot]>,
    pub result: Slot,
    pub caller: Arc<Caller>,
    /// The way to the helper, if the function lies in one. Each value is then whole in the frame, with room for any address.
    pub passage: Option<Box<Passage>>,
    /// How many arguments a script gives.
    pub inputs: usize,
    /// Whether shortcuts alone can make a call.
    pub is_plain: bool,
    pub takes_only_numbers: bool,
    pub has_outputs: bool,
    /// Whether any of its arguments [`Slot::may_receive`].
    pub has_receivers: bool,
    /// Whether any of its arguments has a [`Slot::bound`].
    pub has_bounds: bool,
    /// How many of its last arguments may be left out, to come back as results.
    pub omissible: usize,
    /// Whether [`Plan::signature`] is what a `safecall` function really is.
    pub is_safecall: bool,
    /// Whether its result is a reference to a COM object.
    pub gives_reference: bool,
    pub frame_size: usize,
    pub frame_align: usize,
    /// Whether its frame can lie on the stack.
    pub fits_stack: bool,
    /// Whether the result lies whole in the frame after a call, with nothing done before it.
    pub result_is_whole: bool,
    pub signature: Arc<Signature>,
    /// The plans for the same function with other types of arguments.
    pub variants: Variants,
}

/// Plans for a function whose types of arguments differ from call to call. Finding one takes no lock.
#[derive(Default)]
pub(crate) struct Variants(OnceLock<Box<Plan>>);

impl Variants {
    /// The plan that `suits`, which `make` gives the first time. One that is not remembered is put in `spare`.
    #[inline(always)]
    pub fn find<'a>(
        &'a self,
        suits: impl Fn(&Plan) -> bool,
        make: impl Fn() -> Result<Plan>,
        spare: &'a mut Option<Box<Plan>>,
    ) -> Result<&'a Plan> {
        let mut rest = self;
        for _ in 0..MOST_VARIANTS {
            let plan = rest.0.get().map_or_else(|| rest.add(&make), |plan| Ok(&**plan))?;
            if suits(plan) {
                return Ok(plan);
            }
            rest = &plan.variants;
        }
        Ok(spare.insert(Box::new(make()?)))
    }

    #[cold]
    fn add(&self, make: &dyn Fn() -> Result<Plan>) -> Result<&Plan> {
        make().map(|made| &**self.0.get_or_init(|| Box::new(made)))
    }
}

impl Plan {
    pub fn new(namespace: &Namespace, signature: Arc<Signature>, variadic: &[&Shape]) -> Result<Self> {
        Self::with_fences(namespace, signature, variadic, &[])
    }

    /// Like [`Plan::new`], with a fence after the out-parameters at these `positions`.
    pub fn with_fences(
        namespace: &Namespace,
        signature: Arc<Signature>,
        variadic: &[&Shape],
        positions: &[usize],
    ) -> Result<Self> {
        let types: Vec<Type> = variadic.iter().map(|shape| shape.ty().clone()).collect();
        let real = signature.behind_safecall(namespace.target());
        let omissible = match &real {
            Some(real) => real.params.len() - signature.params.len(),
            None if namespace.policy == Default::default() => signature.omissible(),
            None => 0,
        };
        let (is_safecall, signature) = (real.is_some(), real.map_or(signature, Arc::new));
        let (caller, passage) = namespace.process.caller(&signature, &types)?;
        let placement = caller.placement();
        let mut frame_size = placement.frame.size as usize;
        let mut reserve = |size: usize| {
            let at = frame_size.next_multiple_of(16);
            frame_size = at + size;
            at
        };
        let extra: Vec<Param> = types.into_iter().map(Param::new).collect();
        let shapes =
            signature.params.iter().map(|param| namespace.shape(&param.ty)).chain(variadic.iter().copied());
        let params = signature.params.iter().chain(&extra).zip(shapes).zip(&placement.args);
        let arguments = params.map(|((param, shape), passing)| slot(param, shape, passing, &mut reserve));
        let mut arguments: Box<[Slot]> = arguments.collect::<Result<_>>()?;
        for &position in positions {
            let slot = &mut arguments[position];
            slot.is_fenced = true;
            // Such a frame is too large for the stack's room, so it starts as zeros.
            slot.cell = slot.cell.map(|_| reserve(CELL_BYTES + FENCE_BYTES));
            let items = 1 + FENCE_BYTES.div_ceil(slot.shape().inner().size()?.max(1));
            slot.length = slot.cell.is_none().then_some(items);
        }
        let result = Param::new(signature.result.clone());
        let result = slot(&result, namespace.shape(&result.ty), &placement.result, &mut reserve)?;
        let mut plan = Self {
            is_plain: false,
            fits_stack: false,
            has_receivers: false,
            omissible,
            is_safecall,
            gives_reference: result.shape().is_interface(),
            inputs: arguments.iter().filter(|slot| slot.direction != Direction::Out).count(),
            takes_only_numbers: arguments.iter().all(|slot| slot.form.is_arithmetic()),
            has_outputs: arguments.iter().any(|slot| slot.direction != Direction::In),
            has_bounds: arguments.iter().any(|slot| slot.bound.is_some()),
            arguments,
            result_is_whole: matches!(result.passing, Passing::Whole { .. } | Passing::Ignored),
            result,
            frame_size,
            frame_align: (placement.frame.align as usize).max(16),
            caller,
            passage,
            signature,
            variants: Variants::default(),
        };
        plan.find_receivers();
        plan.make_room_for_lists(namespace);
        if let Some(passage) = &mut plan.passage {
            plan.arguments
                .iter()
                .filter_map(|slot| Some((slot.at, slot.cell?)))
                .for_each(|(at, cell)| passage.point_into_frame(at, cell));
        }
        // All of a helper's frame is sent, so it must start as zeros, which the stack's room does not.
        plan.fits_stack = plan.frame_size <= STACK_FRAME && plan.frame_align <= 16 && plan.passage.is_none();
        plan.is_plain = plan.can_be_plain() && !is_safecall;
        Ok(plan)
    }

    fn find_receivers(&mut self) {
        let lends = |slot: &Slot| {
            slot.direction != Direction::Out
                && slot.shape().has_pointers()
                && slot.shape().inner().form != Form::Function
        };
        let lenders = self.arguments.iter().filter(|slot| lends(slot)).count();
        for slot in self.arguments.iter_mut().filter(|slot| slot.form == Form::Pointer && slot.cell.is_none())
        {
            let target = slot.shape().inner();
            let is_receiver = !target.is_const && (target.form == Form::Void || target.has_pointers());
            // By COM's rules, an object copies what it keeps.
            slot.may_receive =
                is_receiver && !slot.shape().is_interface() && lenders > usize::from(lends(slot));
            self.has_receivers |= slot.may_receive;
        }
    }

    /// Lets short lists lie in the frame, if nothing that the call gives back could point there.
    fn make_room_for_lists(&mut self, namespace: &Namespace) {
        let gives_only_a_number =
            !self.has_outputs && (self.result.form.is_arithmetic() || self.result.form == Form::Void);
        if !gives_only_a_number || self.has_receivers || namespace.policy.lenient_initialisers {
            return;
        }
        for slot in self.arguments.iter_mut().filter(|slot| slot.shortcut == Shortcut::Pointer) {
            let (element, at) = (slot.shape().inner(), self.frame_size.next_multiple_of(16));
            let is_number =
                element.form.is_arithmetic() && element.footprint().is_ok_and(|it| it.align <= 16);
            if is_number && element.is_const && at + LIST_BYTES <= STACK_FRAME {
                slot.list_room = Some((at, LIST_BYTES / element.known_size()));
                self.frame_size = at + LIST_BYTES;
            }
        }
    }

    /// Whether a call can do with shortcuts alone, and its result lies whole in a frame on the stack.
    fn can_be_plain(&self) -> bool {
        let has_shortcuts = self.arguments.iter().all(|slot| slot.shortcut != Shortcut::None);
        has_shortcuts && self.result_is_whole && self.fits_stack && !self.signature.variadic
    }

    /// The number of arguments, if shortcuts alone can make a call; else `usize::MAX`.
    #[inline(always)]
    pub fn plain_count(&self) -> usize {
        if self.is_plain { self.arguments.len() } else { usize::MAX }
    }

    /// Whether the arguments from `first` on have exactly these types.
    #[inline]
    pub fn takes(&self, first: usize, types: &[&Shape]) -> bool {
        let slots = &self.arguments[first..];
        slots.len() == types.len()
            && slots.iter().zip(types).all(|(slot, &ty)| std::ptr::eq(slot.shape(), ty))
    }

    /// The out-parameters.
    pub fn outputs(&self) -> impl Iterator<Item = &Slot> {
        self.arguments.iter().filter(|slot| slot.direction != Direction::In)
    }
}

fn takes_strings_as_they_are(target: &Shape) -> bool {
    target.is_raw() && target.is_const && target.encoding == Encoding::Utf8 && !target.is_binary()
}

fn slot(
    param: &Param,
    shape: &Shape,
    passing: &Passing,
    reserve: &mut impl FnMut(usize) -> usize,
) -> Result<Slot> {
    let at = match *passing {
        Passing::Whole { at, .. } | Passing::Indirect { copy: at, .. } => at as usize,
        Passing::Split(_) | Passing::Ignored => reserve(shape.known_size()),
    };
    let length = param.length.map(|length| length as usize);
    let mut cell = None;
    if param.direction != Direction::In {
        let target = shape.inner();
        let is_string =
            target.ty().as_int() == Some(Int::Char) || target.text_unit().is_some_and(|unit| unit > 1);
        let is_array = length.is_some() || param.bound.is_some();
        if !is_array && (is_string || target.form == Form::Void) {
            bail!(
                Declaration,
                "'out {shape}' does not say how much C writes; give a length, as in 'out char name[64]', or pass a buffer"
            );
        }
        if param.bound.is_none() {
            target.size()?;
        }
        let is_scalar =
            target.form.is_arithmetic() || (target.form.is_pointer() && param.direction == Direction::Out);
        cell = (is_scalar && !is_array).then(|| reserve(CELL_BYTES));
    }
    let room = if let Passing::Whole { room, .. } = *passing { room as usize } else { 0 };
    let shortcut = match (shape.form, shape.form.integer()) {
        _ if room == 0 || param.direction != Direction::In || length.is_some() => Shortcut::None,
        _ if shape.is_bstr() => Shortcut::None,
        (_, Some((width, _))) if width <= usize::BITS && room >= size_of::<usize>() => Shortcut::Word,
        (_, Some((64, _))) => Shortcut::Long,
        (Form::F64, _) => Shortcut::F64,
        (Form::F32, _) => Shortcut::F32,
        _ if shape.is_remote => Shortcut::None,
        (Form::Pointer | Form::Text, _) if takes_strings_as_they_are(shape.inner()) => Shortcut::Bytes,
        (Form::Pointer | Form::Text, _) => Shortcut::Pointer,
        (Form::Record, _) if !shape.footprint()?.has_pointers => Shortcut::Record,
        _ => Shortcut::None,
    };
    let (range, passing, direction, non_null) =
        (shape.range, passing.clone(), param.direction, param.non_null);
    Ok(Slot {
        shortcut,
        form: shape.form,
        at,
        range,
        shape: Kept::new(shape),
        passing,
        direction,
        non_null,
        length,
        bound: param.bound.clone().map(Box::new),
        cell,
        is_fenced: false,
        list_room: None,
        may_receive: false,
        is_automation: shape.inner().is_automation(),
    })
}
