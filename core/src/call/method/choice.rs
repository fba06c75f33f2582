//! Choosing among overloads by the arguments' values, as C++ does by their types.

use crate::convert::{check_buffer, guid};
use crate::host::{Fact, Host, TextKind};
use crate::shape::{Form, Overload, Shape};
use crate::types::{Direction, Int};
use crate::value::{Object, Role};
use crate::{Result, bail};

/// How well a value suits a type. A worse fit compares greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// It is the type that C++ would give the value.
    Exact,
    /// It is of the same kind.
    Near,
    /// It is of the same kind, and far from the value's own type.
    Far,
    /// It converts.
    Other,
}

/// The one of `overloads` that suits each of `args` at least as well as every other does.
pub(super) fn choose<'a, H: Host>(
    host: H,
    overloads: &'a [Overload],
    args: &[H::Value],
) -> Result<&'a Overload> {
    if let [only] = overloads {
        return Ok(only);
    }
    let facts = args.iter().map(|&arg| host.inspect(arg)).collect::<Result<Vec<_>>>()?;
    let fits = |overload: &'a Overload| Some((overload, fits(host, overload, args, &facts)?));
    let suitable: Vec<_> = overloads.iter().filter_map(fits).collect();
    let beats = |a: &Vec<Fit>, b: &Vec<Fit>| a != b && a.iter().zip(b).all(|(a, b)| a <= b);
    let best = suitable.iter().filter(|(_, own)| !suitable.iter().any(|(_, other)| beats(other, own)));
    let (listed, verdict): (Vec<_>, _) = match best.map(|(overload, _)| *overload).collect::<Vec<_>>() {
        best if best.len() == 1 => return Ok(best[0]),
        best if best.is_empty() => (overloads.iter().collect(), "fit no overload of"),
        best => (best, "fit more than one overload of"),
    };
    let line = |overload: &&Overload| match &overload.declared.ty {
        Ok(_) => format!("\n  object[\"{}\"]", overload.declared.full_name()),
        Err(reason) => format!("\n  one that cannot be called: {reason}"),
    };
    let name = overloads[0].guise.name.as_deref().unwrap_or_default();
    bail!(
        Type,
        "the arguments {verdict} {name}(); choose one of these:{}",
        listed.iter().map(line).collect::<String>()
    )
}

fn fits<H: Host>(host: H, overload: &Overload, args: &[H::Value], facts: &[Fact<'_>]) -> Option<Vec<Fit>> {
    let plan = overload.function().ok()?.plan().ok()?;
    let least = plan.inputs - plan.omissible;
    if args.len() < least || (args.len() > plan.inputs && !plan.signature.variadic) {
        return None;
    }
    let is_const = matches!(facts[0], Fact::Object(object) if object.is_const);
    let this = if is_const == overload.declared.is_const() { Fit::Exact } else { Fit::Near };
    let mut slots = plan.arguments.iter().skip(1).filter(|slot| slot.direction != Direction::Out);
    let each = args.iter().zip(facts).skip(1).map(|(&arg, &fact)| {
        slots.next().map_or(Some(Fit::Other), |slot| {
            let shape = if slot.direction == Direction::In { slot.shape() } else { slot.shape().inner() };
            fit(host, shape, arg, fact)
        })
    });
    let mut fits = each.collect::<Option<Vec<_>>>()?;
    fits.extend([this, if args.len() < plan.inputs { Fit::Near } else { Fit::Exact }]);
    Some(fits)
}

fn fit<H: Host>(host: H, shape: &Shape, value: H::Value, fact: Fact<'_>) -> Option<Fit> {
    let (target, is_pointer) = (shape.inner(), shape.form.is_pointer());
    let is_own_kind = |is_usual: bool| if is_usual { Fit::Exact } else { Fit::Near };
    Some(match (fact, shape.form.integer()) {
        (Fact::Object(object), _) if let Some(fit) = fit_object(shape, object) => fit,
        _ if target.ty().is_variant() => Fit::Other,
        _ if guid::stands_for(target, fact) => Fit::Far,
        (Fact::Int(int), Some((width, signed))) if int.fits(width, signed) => match shape.ty().kind() {
            crate::types::Kind::Int(Int::Int) => Fit::Exact,
            _ if signed && width >= 32 && !shape.ty().is_character() => Fit::Near,
            _ => Fit::Far,
        },
        (Fact::Int(_) | Fact::Huge(_), _) if shape.form.is_float() => Fit::Other,
        (Fact::Float(_), _) if shape.form.is_float() => is_own_kind(shape.form == Form::F64),
        (Fact::Float(float), Some(_)) if H::WHOLE_FLOATS_ARE_INTEGERS && float.fract() == 0.0 => Fit::Other,
        (Fact::Complex(..), _) if shape.form == Form::Complex => Fit::Exact,
        (Fact::Bool(_), _) if shape.form == Form::Bool => Fit::Exact,
        (Fact::Bool(_), Some(_)) => Fit::Other,
        (Fact::Text(text), Some(_))
            if shape.ty().is_character() && text.kind != TextKind::Bytes && text.bytes.len() == 1 =>
        {
            Fit::Other
        }
        (Fact::Sequence(_) | Fact::Mapping, _) if shape.form == Form::Record => Fit::Near,
        _ if !is_pointer => return None,
        (Fact::Null, _) if !shape.ty().is_reference() => Fit::Exact,
        (Fact::Text(_) | Fact::Path, _) if let Some(unit) = target.text_unit() => {
            is_own_kind(unit == 1 && target.is_const)
        }
        (Fact::Callable | Fact::Function(_), _) if target.form == Form::Function => Fit::Exact,
        (Fact::Sequence(_), _) if target.size().is_ok() => Fit::Near,
        (Fact::Mapping, _) if target.form == Form::Record => Fit::Near,
        (Fact::Buffer, _) if target.form != Form::Void => {
            check_buffer(&host.buffer(value).ok()?.0, target).ok().map(|()| Fit::Exact)?
        }
        (Fact::Text(_) | Fact::Buffer | Fact::Function(_), _) if target.form == Form::Void => Fit::Other,
        (Fact::Address(_) | Fact::Pointer(..), _) => is_own_kind(target.form == Form::Void),
        _ => return None,
    })
}

fn fit_object(shape: &Shape, object: &Object) -> Option<Fit> {
    let (own, target) = (object.target(), shape.inner());
    if !shape.form.is_pointer() {
        let is_value = matches!(object.role(), Role::Number | Role::Single);
        let is_same = || own.ty().kind() == shape.ty().kind();
        return match is_value && own.matches(shape) {
            true => Some(if is_same() || shape.form == Form::Record { Fit::Exact } else { Fit::Near }),
            false => (object.role() == Role::Number && shape.form.is_arithmetic()).then_some(Fit::Other),
        };
    }
    match object.role() {
        Role::Number => None,
        // C++ would take a record for a reference, and a pointer for a pointer.
        role if target.matches(own) => {
            let is_alike =
                (role == Role::Single) == shape.ty().is_reference() && target.is_const == object.is_const;
            Some(if is_alike { Fit::Exact } else { Fit::Near })
        }
        _ if own.offset_of_base(target).is_some() => Some(Fit::Far),
        _ => (target.form == Form::Void || own.form == Form::Void).then_some(Fit::Other),
    }
}
