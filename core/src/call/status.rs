//! `fails_on`: reading what the script gave, and the error for a result that it includes.

use std::cmp::Reverse;

use crate::convert::{self, address_of};
use crate::entity::Constant;
use crate::host::{Fact, Host, mismatch};
use crate::process::{Place, errno, last_error};
use crate::shape::{Form, Shape};
use crate::value::{Failure, Function, Integer};
use crate::{Error, ErrorKind, Result, bail, error};

const EQUAL: [bool; 3] = [false, true, false];
/// C's comparisons, with whether each holds for a smaller, an equal and a greater result.
const COMPARISONS: [(&str, [bool; 3]); 6] = [
    ("==", EQUAL),
    ("!=", [true, false, true]),
    ("<=", [true, true, false]),
    (">=", [false, true, true]),
    ("<", [true, false, false]),
    (">", [false, false, true]),
];
/// How many constants a message names.
const MOST_NAMES: usize = 4;

/// The results of type `shape` that `value` stands for: one of them, or a comparison.
pub(super) fn failure<H: Host>(host: H, shape: &Shape, value: H::Value) -> Result<Failure> {
    let (width, signed) = match shape.form {
        Form::Pointer | Form::Text => (8 * shape.known_size() as u32, false),
        Form::Bool => (1, false),
        form => form
            .integer()
            .ok_or_else(|| error!(Type, "only an integer or a pointer can mean failure, not '{shape}'"))?,
    };
    let integer = match host.inspect(value)? {
        Fact::Text(text) => {
            return condition(shape, (width, signed), String::from_utf8_lossy(text.bytes).trim());
        }
        _ if shape.form.is_pointer() => {
            (shape.process().address_from(address_of(host, value)?)? as u128).into()
        }
        Fact::Bool(value) => i64::from(value).into(),
        _ => convert::whole_number(host, value)?
            .ok_or_else(|| mismatch(host, "an integer or a comparison", value))?,
    };
    // A negative one stands for C's `(size_t) -1`.
    if !integer.fits(width, signed || integer.is_negative())
        && !convert::is_constant(host, shape, value, integer, width)
    {
        bail!(Overflow, "'{shape}' is never {integer}");
    }
    Ok(Failure {
        value: Integer::wrapped(integer.bits(), width, signed),
        condition: None,
        orders: EQUAL,
        unsigned: None,
    })
}

fn condition(shape: &Shape, (width, signed): (u32, bool), text: &str) -> Result<Failure> {
    let split = COMPARISONS
        .iter()
        .find_map(|&(operator, orders)| Some((text.strip_prefix(operator)?.trim(), orders)));
    let Some((operand, orders)) = split else {
        bail!(Value, "{text:?} is no comparison; write one such as \"< 0\" or \"!= Z_OK\"")
    };
    let operand = if operand == "NULL" { "0" } else { operand };
    let Constant::Int(value, _) = shape.namespace().with_scope(|scope| scope.evaluate(operand))? else {
        bail!(Type, "'{operand}' is not an integer")
    };
    let (value, (least, most)) = (Integer::from(value), Integer::limits(width, signed));
    let unsigned = (!value.fits(width, signed) && value.fits(width, !signed)).then_some(width);
    let failure = Failure { value, condition: Some(text.into()), orders, unsigned };
    let samples = [
        least,
        most,
        Integer::wrapped(value.bits(), width, signed),
        Integer::wrapped(!0, width, signed),
        0_i64.into(),
    ];
    match samples.map(|result| failure.includes(result)) {
        all if !all.contains(&true) => bail!(Value, "'{shape}' is never {text}"),
        all if !all.contains(&false) => bail!(Value, "'{shape}' is always {text}"),
        _ => Ok(failure),
    }
}

impl Function {
    /// Checks the result at `place`.
    #[inline(never)]
    pub(super) fn check_success(&self, failure: &Failure, place: Place<'_>) -> Result<()> {
        let shape = self.plan().result.shape();
        let result = match shape.form {
            Form::Pointer | Form::Text => Integer::from(place.read_address() as u128),
            _ => convert::read_integer(shape, place),
        };
        if failure.includes(result) { Err(self.failed(failure, shape, result)) } else { Ok(()) }
    }

    #[cold]
    fn failed(&self, failure: &Failure, shape: &Shape, result: Integer) -> Error {
        let (errno, last_error, label) = (errno(), last_error(), self.label());
        let cause = shape.process().describe_codes(errno, last_error);
        let Some(condition) = &failure.condition else {
            let cause = cause.unwrap_or_else(|| format!("it returned {result}, and set no error code"));
            return Error::new(ErrorKind::Os { errno, last_error }, format_args!("{label} failed: {cause}"));
        };
        let status = result.bits().cast_signed();
        let hint = condition.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
        let mut notes = Vec::from_iter((status.unsigned_abs() > 0xffff).then(|| {
            format!("{:#x}", Integer::wrapped(result.bits(), 8 * shape.known_size() as u32, false).bits())
        }));
        notes.extend(likeliest(shape, status, [hint, self.name().unwrap_or("")]));
        let notes = if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) };
        let cause = cause.map(|cause| format!("; the system's last error: {cause}")).unwrap_or_default();
        Error::new(
            ErrorKind::Status { status, errno },
            format_args!("{label} failed: it returned {result}{notes}{cause}"),
        )
    }
}

/// The names for `status`. If some begin with the same word as one of the `hints`, the others are left out.
fn likeliest(shape: &Shape, status: i128, hints: [&str; 2]) -> Vec<String> {
    let first_word = |name: &str| name.split('_').next().unwrap_or(name).to_ascii_uppercase();
    let is_kin = |name: &str| hints.map(|hint| first_word(hint) == first_word(name));
    let mut names = shape.constants_of(status);
    let best = names.iter().map(|name| is_kin(name)).max();
    names.retain(|name| Some(is_kin(name)) == best);
    names.sort_by_cached_key(|name| {
        (Reverse(["ERR", "FAIL"].iter().any(|word| name.contains(word))), name.len(), name.clone())
    });
    let more = (names.len() > MOST_NAMES).then(|| format!("and {} more", names.len() - MOST_NAMES));
    names.iter().take(MOST_NAMES).map(|name| name.to_string()).chain(more).collect()
}
