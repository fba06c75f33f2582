//! Compiling what headers define: functions, variables, and each use of a macro.

use super::macros::{check_count, unusable_macro};
use super::{Scope, parser};
use crate::c::Unit;
use crate::c::expr::{Expr, Operator};
use crate::c::lower::Lowering;
use crate::c::parse::{Expansion, Locals, Parser, Splice};
use crate::c::preprocess::Macro;
use crate::c::value::{Arithmetic, Value};
use crate::code::Routine;
use crate::types::{Kind, Name, Type};
use crate::{Error, Result, bail, error};

/// The most combinations of readings that are tried for one use of a macro.
const MOST_ATTEMPTS: usize = 400;

/// One way to take an argument of a macro. A macro says nothing of its parameters, so the first way that compiles counts.
#[derive(Clone, Debug)]
pub enum Reading {
    /// A value that takes the type of each use, such as text, a list or a script's function.
    Loose,
    /// A value of this type.
    Value(Type),
    /// An object of this type, in the script's memory.
    Place(Type),
    /// A type.
    Type(Type),
    /// This C text.
    Spelt(String),
}

/// What a use of a macro comes to.
pub enum Outcome {
    /// A type.
    Type(Type),
    /// A string, in UTF-8 if it is wide.
    Text(Vec<u8>),
    /// Its argument of this index.
    Argument(usize),
    /// An initialiser, with the text for [`Scope::compile_initialiser`].
    Initialiser(String),
    /// Several values, to be passed as so many arguments.
    List(Vec<Outcome>),
    /// A function to call.
    Code {
        /// The function.
        routine: Box<Routine>,
        /// The argument that each of its parameters is made from.
        operands: Vec<usize>,
        /// Whether it gives a pointer to the record or array that the macro names.
        gives_place: bool,
    },
}

/// Where the code or the memory of a name is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// In a library.
    Library,
    /// In a header, since it is `static`.
    Header,
    /// In the library if that exports it, and else in a header.
    Either,
}

impl Scope {
    /// Where the function or variable `name` is.
    pub fn home(&self, name: &str) -> Home {
        match self.unit.definition(name) {
            Some(definition) if definition.is_static => Home::Header,
            Some(_) => Home::Either,
            None => Home::Library,
        }
    }

    /// Compiles the function `name`, or the initialiser of that variable.
    pub fn compile(&mut self, name: &str) -> Result<Routine> {
        let definition = self.unit.definition(name).cloned();
        let definition = definition.ok_or_else(|| error!(Symbol, "no header defines '{name}'"))?;
        self.unit.transaction(|unit| {
            let name = Name::from(name);
            let (code, locals) = definition.parse(unit, &name)?;
            match (definition.ty.kind(), &code) {
                (Kind::Function(signature), Some(body)) => {
                    Lowering::new(unit, &locals, &name, &definition.ty).function(signature, body)
                }
                (kind, _) => {
                    let completed = code.as_ref().filter(|_| matches!(kind, Kind::Array(_, None)));
                    let completed = completed.and_then(|code| code.ty(Arithmetic::new(unit.target)));
                    let ty = completed.as_ref().unwrap_or(&definition.ty);
                    Lowering::new(unit, &locals, &name, ty).variable(code.as_ref(), true)
                }
            }
        })
    }

    /// Compiles a use of the macro `name`. Each argument comes with its readings, the likeliest first, and the result
    /// with the index of the one that was taken.
    pub fn compile_macro(&mut self, name: &str, arguments: &[Vec<Reading>]) -> Result<(Outcome, Vec<usize>)> {
        let symbol = self.unit.names.find(name).ok_or_else(|| error!(Symbol, "'{name}' is not a macro"))?;
        let definition = self.unit.names.meaning(symbol).definition.clone();
        let takes_arguments = definition.as_ref().is_some_and(|definition| definition.is_function_like());
        if let Some(definition) = definition.as_ref().filter(|_| takes_arguments) {
            self.unit.transaction(|unit| {
                let replacement = definition.replacement(&mut unit.names);
                check_count(
                    name,
                    &replacement.map_err(|cause| unusable_macro(unit, symbol, &cause))?,
                    arguments.len(),
                )
            })?;
        }
        let origin =
            definition.as_deref().and_then(Macro::position).and_then(|at| self.unit.files.origin(at));
        let mut furthest: Option<(Error, usize)> = None;
        for choice in combinations(arguments) {
            let readings: Vec<_> = arguments.iter().zip(&choice).map(|(all, &index)| &all[index]).collect();
            let (words, splices) = spell(arguments, &readings);
            let text =
                if takes_arguments || !words.is_empty() { format!("{name}({words})") } else { name.into() };
            let (name, mut progress) = (Name::from(name), 0);
            let attempt = self.unit.transaction(|unit| {
                let site = Site { name: &name, text: &text, splices: &splices, origin: origin.clone() };
                site.compile(unit, &readings, |parser| parser.expansion(), &mut progress)
            });
            match attempt {
                Ok(outcome) => return Ok((outcome, choice)),
                Err(cause) if furthest.as_ref().is_none_or(|(_, most)| progress > *most) => {
                    furthest = Some((cause, progress))
                }
                Err(_) => {}
            }
        }
        let cause =
            furthest.map_or_else(|| error!(Type, "an argument has no meaning in C"), |(cause, _)| cause);
        Err(unusable_macro(&self.unit, symbol, &cause))
    }

    /// Compiles the `text` of an [`Outcome::Initialiser`] of the macro `name`, to a function that gives a pointer to
    /// a new `ty`.
    pub fn compile_initialiser(&mut self, name: &Name, text: &str, ty: &Type) -> Result<Routine> {
        let symbol = self.unit.names.find(name).ok_or_else(|| error!(Symbol, "'{name}' is not a macro"))?;
        let site = Site { name, text, splices: &[Splice::Type(ty.clone())], origin: None };
        match self
            .unit
            .transaction(|unit| site.compile(unit, &[], |parser| parser.spliced_initialiser(), &mut 0))
        {
            Ok(Outcome::Code { routine, .. }) => Ok(*routine),
            Ok(_) => bail!(Type, "the macro '{name}' is no initialiser"),
            Err(cause) => Err(unusable_macro(&self.unit, symbol, &cause)),
        }
    }

    /// Whether `text` begins as the name of a type does.
    pub fn starts_type(&mut self, text: &str) -> bool {
        self.unit.transaction(|unit| Ok(parser(unit, text, &[])?.begins_with_type())).unwrap_or(false)
    }
}

/// One use of a macro, as text.
struct Site<'a> {
    name: &'a Name,
    text: &'a str,
    splices: &'a [Splice],
    origin: Option<String>,
}

impl Site<'_> {
    fn compile(
        &self,
        unit: &mut Unit,
        readings: &[&Reading],
        rule: impl for<'x> FnOnce(&mut Parser<'x>) -> Result<Expansion>,
        progress: &mut usize,
    ) -> Result<Outcome> {
        let (expansion, locals) = parser(unit, self.text, self.splices)?.code(self.name, rule)?;
        let mut lower = |expr| self.lower(unit, &locals, expr, readings, progress);
        match expansion {
            Expansion::Type(ty) => Ok(Outcome::Type(ty)),
            Expansion::Initialiser if self.splices.is_empty() => Ok(Outcome::Initialiser(self.text.into())),
            Expansion::Initialiser => bail!(Type, "an initialiser's arguments must be numbers, text or NULL"),
            Expansion::Expr(expr) => lower(expr),
            Expansion::List(items) => items.into_iter().map(lower).collect::<Result<_>>().map(Outcome::List),
        }
    }

    fn lower(
        &self,
        unit: &mut Unit,
        locals: &Locals,
        expr: Expr,
        readings: &[&Reading],
        progress: &mut usize,
    ) -> Result<Outcome> {
        if let Expr::Operand(index, _) = expr {
            return Ok(Outcome::Argument(index));
        }
        // A string is text to a script, unless it was cast to a pointer to a record.
        let is_cast = matches!(expr.parts(), Some((Operator::Cast(_), [Expr::Value(_)])));
        match (is_cast || matches!(expr, Expr::Value(_))).then(|| expr.value(Arithmetic::new(unit.target))) {
            Some(Ok(Value::Bytes(bytes))) => return Ok(Outcome::Text(bytes)),
            Some(Ok(Value::Wide(text, _))) => return Ok(Outcome::Text(text.into())),
            _ => {}
        }
        let lowering = Lowering::new(unit, locals, self.name, &Type::new(Kind::Void));
        let lowered = lowering.expansion(&expr, readings, self.origin.clone()).map_err(|(cause, ops)| {
            *progress = ops.saturating_add(1);
            cause
        })?;
        let (operands, gives_place) = (lowered.operands, lowered.gives_place);
        Ok(Outcome::Code { routine: lowered.routine.into(), operands, gives_place })
    }
}

/// The text of the arguments, and what each `$` in it stands for.
fn spell(arguments: &[Vec<Reading>], readings: &[&Reading]) -> (String, Vec<Splice>) {
    let mut splices = Vec::new();
    let words = readings.iter().enumerate().map(|(index, reading)| {
        splices.push(match reading {
            Reading::Spelt(text) => return text.clone(),
            Reading::Loose => Splice::Expr(Expr::Operand(index, None)),
            Reading::Value(ty) | Reading::Place(ty) => Splice::Expr(Expr::Operand(index, Some(ty.clone()))),
            Reading::Type(ty) => Splice::Type(ty.clone()),
        });
        let has_spelling = arguments[index].iter().any(|other| matches!(other, Reading::Spelt(_)));
        format!("{}{}", if has_spelling { "$$" } else { "$" }, splices.len() - 1)
    });
    (words.collect::<Vec<_>>().join(", "), splices)
}

/// Choices of one reading for each argument. Those with fewer unlikely readings come first.
fn combinations(arguments: &[Vec<Reading>]) -> impl Iterator<Item = Vec<usize>> {
    // Each choice leads to those that also change a later argument.
    let mut queue = std::collections::VecDeque::from([(vec![0; arguments.len()], 0)]);
    let choices = std::iter::from_fn(move || {
        let (choice, first_free) = queue.pop_front()?;
        for (position, readings) in arguments.iter().enumerate().skip(first_free) {
            for index in (1..readings.len()).take(MOST_ATTEMPTS.saturating_sub(queue.len())) {
                let mut next = choice.clone();
                next[position] = index;
                queue.push_back((next, position + 1));
            }
        }
        Some(choice)
    });
    let spelt =
        arguments.iter().map(|all| all.iter().position(|it| matches!(it, Reading::Spelt(_))).unwrap_or(0));
    choices
        .take(MOST_ATTEMPTS)
        .chain([spelt.collect()])
        .filter(|_| arguments.iter().all(|all| !all.is_empty()))
}
