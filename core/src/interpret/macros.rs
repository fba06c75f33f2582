//! Macros that are run. One is compiled once for each list of kinds of arguments that it is given.

#![allow(unsafe_code)]

use std::sync::{Arc, OnceLock};

use super::entry;
use super::initialiser::Initialiser;
use super::link::{Linker, Program};
use crate::call::inline::OneValue;
use crate::code::Routine;
use crate::convert;
use crate::host::{Arguments, Fact, Host};
use crate::memory::Data;
use crate::process::Code;
use crate::scope::{Outcome, Reading};
use crate::shape::{Form, Namespace, TypeRef};
use crate::types::{Float, Int, Kind, Name, Type};
use crate::value::{Binding, Function, Inline, Integer, Names, Object, Role};
use crate::{Result, bail};

/// How many uses of one macro stay compiled.
const MOST_USES: usize = 64;
/// How many of those may hold for one value alone.
const MOST_PARTICULAR: usize = 24;

/// A macro of a library.
pub struct Macro {
    linker: Arc<Linker>,
    name: Name,
    /// A list that only grows, so finding a use takes no lock.
    first: OnceLock<Box<Use>>,
}

/// The macro, compiled for some arguments.
struct Use {
    classes: Box<[Class]>,
    /// The arguments whose very values were compiled in.
    particular: Vec<(usize, Vec<u8>)>,
    action: Action,
    next: OnceLock<Box<Use>>,
}

enum Action {
    Type(Type),
    Text(Vec<u8>),
    Argument(usize),
    Initialiser(Arc<Function>),
    List(Vec<Action>),
    Run(Box<Compiled>),
}

/// What the types in a macro depend on, of one argument.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Int(Int),
    Bool,
    Float,
    Null,
    Letter,
    Text,
    /// Its role, the identity of its target, and whether that is read-only.
    Object(Role, u64, bool),
    Function(u64),
    Type(u64, Option<usize>),
    Address,
    Buffer,
    Other,
}

/// A routine that has no address, as a function.
pub(super) struct Compiled {
    function: Function,
    program: Program,
    operands: Arc<Operands>,
    gives_place: bool,
}

/// The argument that each parameter is made from.
struct Operands(Vec<usize>);

impl Inline for Operands {
    fn hand_over(&self) -> Result<()> {
        bail!(Type, "a macro has no address")
    }

    fn argument_number(&self, position: usize) -> Option<usize> {
        Some(1 + self.0.get(position)?)
    }
}

/// A macro's arguments, as those of its routine.
#[derive(Clone, Copy)]
struct Picked<'a, A>(&'a [usize], A);

impl<H: Host, A: Arguments<H>> Arguments<H> for Picked<'_, A> {
    #[inline(always)]
    fn count(self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn get(self, index: usize) -> H::Value {
        self.1.get(self.0[index])
    }
}

/// A function of type `ty` that is never called through an address.
pub(super) fn without_code(
    namespace: &Namespace,
    name: &Name,
    ty: &Type,
    inline: Arc<dyn Inline>,
) -> Result<Function> {
    let names = Names { name: Some(name.clone()), ..Names::default() };
    let binding = Binding { names, fails_on: None, encoding: None, free: None };
    // SAFETY: a function that is inline is run, and this one refuses to give its address.
    Ok(Function::new(namespace.shape(ty), unsafe { Code::new(0) }, binding)?.with_inline(Some(inline)))
}

impl Compiled {
    pub fn new(linker: &Linker, routine: Routine, operands: Vec<usize>, gives_place: bool) -> Result<Self> {
        let operands = Arc::new(Operands(operands));
        let function = without_code(&linker.namespace, &routine.name, &routine.ty, operands.clone())?;
        Ok(Self { function, program: Program::new(linker, routine)?, operands, gives_place })
    }

    #[inline(always)]
    pub fn run<H: Host>(&self, host: H, linker: &Linker, args: impl Arguments<H>) -> Result<H::Owned> {
        let (function, routine) = (&self.function, &self.program.routine);
        // In C, a compound literal lasts as long as the block around the macro. Here it lasts while the result does.
        let lasts = routine.frame_size > 0 && function.plan().result.shape().has_pointers();
        let lasting = if lasts { (routine.frame_size + routine.frame_align) as usize } else { 0 };
        let value = function.call_inline::<H, OneValue>(
            host,
            Picked(&self.operands.0, args),
            lasting,
            #[inline(always)]
            |frame, lent| entry::run(linker, &self.program, function, frame, lent, args),
        )?;
        if self.gives_place { Data::of(&host, host.borrow(&value))?.index(0) } else { Ok(value) }
    }
}

impl Macro {
    pub(crate) fn new(linker: &Arc<Linker>, name: Name) -> Self {
        Self { linker: Arc::clone(linker), name, first: OnceLock::new() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its `#define` line.
    pub fn definition(&self) -> String {
        let definition = self.linker.namespace.with_scope(|scope| scope.definition(&self.name));
        definition.unwrap_or_else(|| self.name.to_string())
    }

    /// Runs it. `resolver` gives the library's, if it has one.
    #[inline]
    pub fn call<H: Host>(
        &self,
        host: H,
        args: impl Arguments<H>,
        resolver: impl FnOnce() -> Option<H::Value>,
    ) -> Result<H::Owned> {
        let mut rest = &self.first;
        while let Some(known) = rest.get() {
            if known.accepts(host, args)? {
                return self.act(host, &known.action, args);
            }
            rest = &known.next;
        }
        self.call_anew(host, args, resolver())
    }

    #[inline(always)]
    fn act<H: Host>(&self, host: H, action: &Action, args: impl Arguments<H>) -> Result<H::Owned> {
        match action {
            Action::Run(compiled) => compiled.run(host, &self.linker, args),
            Action::Type(ty) => host.new_type(self.linker.namespace.type_ref(ty)),
            Action::Text(bytes) if str::from_utf8(bytes).is_err() => host.new_bytes(bytes),
            Action::Text(bytes) => host.new_text(bytes),
            Action::Argument(index) => Ok(host.own(args.get(*index))),
            Action::Initialiser(function) => host.new_function(Arc::clone(function)),
            Action::List(items) => self.list(host, items, args),
        }
    }

    #[inline(never)]
    fn list<H: Host>(&self, host: H, items: &[Action], args: impl Arguments<H>) -> Result<H::Owned> {
        host.new_list(items.len(), |index| self.act(host, &items[index], args))
    }

    #[cold]
    #[inline(never)]
    fn call_anew<H: Host>(
        &self,
        host: H,
        args: impl Arguments<H>,
        resolver: Option<H::Value>,
    ) -> Result<H::Owned> {
        let values: Vec<_> = (0..args.count()).map(|index| args.get(index)).collect();
        let (new, mut rest) = (self.compile(host, &values, resolver)?, &self.first);
        let (mut all, mut particular) = (0, 0);
        while let Some(known) = rest.get() {
            (all, particular, rest) =
                (all + 1, particular + usize::from(!known.particular.is_empty()), &known.next);
        }
        let stays = all < MOST_USES && (new.particular.is_empty() || particular < MOST_PARTICULAR);
        // Another thread may have been quicker, and then this one is compiled again next time.
        let unkept = if stays { rest.set(new).err() } else { Some(new) };
        match unkept.as_ref().or(rest.get()) {
            Some(new) => self.act(host, &new.action, &values[..]),
            None => bail!(Call, "the macro {} was lost", self.name),
        }
    }

    fn compile<H: Host>(&self, host: H, args: &[H::Value], resolver: Option<H::Value>) -> Result<Box<Use>> {
        let namespace = &self.linker.namespace;
        let classes = args.iter().map(|&arg| classify(host, arg)).collect::<Result<Box<[_]>>>()?;
        let readings = args.iter().zip(&classes).map(|(&arg, &class)| readings(host, namespace, arg, class));
        let readings = readings.collect::<Result<Vec<_>>>()?;
        let (outcome, chosen) = namespace.with_scope(|scope| scope.compile_macro(&self.name, &readings))?;
        let mut particular = Vec::new();
        for (index, choice) in chosen.into_iter().enumerate() {
            match &readings[index][choice] {
                Reading::Spelt(_) if classes[index] == Class::Null => {}
                Reading::Spelt(_) => particular.push((index, essence(host, args[index])?)),
                Reading::Place(ty) if choice > 0 && matches!(ty.kind(), Kind::Array(_, Some(_))) => {
                    particular.push((index, essence(host, args[index])?))
                }
                _ => {}
            }
        }
        let action = self.action(host, outcome, resolver)?;
        Ok(Box::new(Use { classes, particular, action, next: OnceLock::new() }))
    }

    fn action<H: Host>(&self, host: H, outcome: Outcome, resolver: Option<H::Value>) -> Result<Action> {
        let linker = &self.linker;
        Ok(match outcome {
            Outcome::List(items) => Action::List(
                items.into_iter().map(|item| self.action(host, item, resolver)).collect::<Result<_>>()?,
            ),
            Outcome::Type(ty) => Action::Type(ty),
            Outcome::Text(bytes) => Action::Text(bytes),
            Outcome::Argument(index) => Action::Argument(index),
            Outcome::Initialiser(text) => {
                Action::Initialiser(Initialiser::function(linker, &self.name, text)?)
            }
            Outcome::Code { routine, operands, gives_place } => {
                let compiled = Compiled::new(linker, *routine, operands, gives_place)?;
                resolver.map_or(Ok(()), |resolver| linker.resolve(host, &compiled.program, resolver))?;
                Action::Run(compiled.into())
            }
        })
    }
}

impl Use {
    #[inline(always)]
    fn accepts<H: Host>(&self, host: H, args: impl Arguments<H>) -> Result<bool> {
        if args.count() != self.classes.len() {
            return Ok(false);
        }
        for (index, class) in self.classes.iter().enumerate() {
            let arg = args.get(index);
            let is_plainly = match *class {
                Class::Int(Int::Int) => host.int(arg).is_some_and(|int| i32::try_from(int).is_ok()),
                Class::Object(..) => host.object(arg).is_some_and(|object| class_of(object) == *class),
                _ => false,
            };
            if !is_plainly && classify(host, arg)? != *class {
                return Ok(false);
            }
        }
        if self.particular.is_empty() { Ok(true) } else { self.has_values(host, args) }
    }

    #[inline(never)]
    fn has_values<H: Host>(&self, host: H, args: impl Arguments<H>) -> Result<bool> {
        self.particular
            .iter()
            .try_fold(true, |all, (index, value)| Ok(all && essence(host, args.get(*index))? == *value))
    }
}

#[inline(always)]
fn class_of(object: &Object) -> Class {
    Class::Object(object.role(), object.target().identity(), object.is_read_only())
}

/// An integer has the type that C gives its digits, with `long long` for any that has 64 bits.
fn class_of_integer(integer: Integer) -> Class {
    let ranks = [
        (32, true, Int::Int),
        (64, true, Int::LongLong),
        (64, false, Int::ULongLong),
        (128, true, Int::Int128),
    ];
    Class::Int(
        ranks
            .into_iter()
            .find(|&(width, signed, _)| integer.fits(width, signed))
            .map_or(Int::UInt128, |it| it.2),
    )
}

#[inline(never)]
fn classify<H: Host>(host: H, value: H::Value) -> Result<Class> {
    if let Some(int) = host.int(value) {
        return Ok(class_of_integer(int.into()));
    }
    Ok(match host.inspect(value)? {
        Fact::Int(integer) => class_of_integer(integer),
        Fact::Float(_) if let Some(integer) = convert::whole_number(host, value)? => {
            class_of_integer(integer)
        }
        Fact::Float(_) => Class::Float,
        Fact::Bool(_) => Class::Bool,
        Fact::Null => Class::Null,
        Fact::Text(text) if text.bytes.len() == 1 => Class::Letter,
        Fact::Text(_) => Class::Text,
        Fact::Object(object) => class_of(object),
        Fact::Function(function) if function.is_initialiser() => Class::Other,
        Fact::Function(function) => Class::Function(function.shape().identity()),
        Fact::Type(ty) => Class::Type(ty.shape.identity(), ty.length),
        Fact::Address(_) | Fact::Pointer(..) => Class::Address,
        Fact::Buffer => Class::Buffer,
        _ => Class::Other,
    })
}

/// What tells a value from the others of its class.
fn essence<H: Host>(host: H, value: H::Value) -> Result<Vec<u8>> {
    Ok(match convert::number(&host, value)? {
        Fact::Int(integer) => integer.bits().to_le_bytes().into(),
        Fact::Float(float) => float.to_le_bytes().into(),
        Fact::Bool(truth) => vec![truth.into()],
        Fact::Text(text) => text.bytes.into(),
        Fact::Object(object) => object.length().unwrap_or(usize::MAX).to_le_bytes().into(),
        Fact::Function(function) => function.name().unwrap_or_default().into(),
        _ => Vec::new(),
    })
}

/// The ways in which a macro may mean `value`, the likeliest first.
fn readings<H: Host>(host: H, namespace: &Namespace, value: H::Value, class: Class) -> Result<Vec<Reading>> {
    let own = |ty: TypeRef<'_>| namespace.adopt(ty).map(|ty| ty.ty());
    let number = |ty: Type| -> Result<Vec<Reading>> {
        let digits = match (convert::whole_number(host, value)?, convert::number(&host, value)?) {
            (Some(integer), _) => Some(integer.to_string()),
            (_, Fact::Float(float)) => float.is_finite().then(|| format!("{float:?}")),
            (_, fact) => Some(u8::from(matches!(fact, Fact::Bool(true))).to_string()),
        };
        Ok([Reading::Value(ty)].into_iter().chain(digits.map(Reading::Spelt)).collect())
    };
    Ok(match (class, host.inspect(value)?) {
        (Class::Int(int), _) => {
            let target = namespace.target();
            number(Type::int(target.int_of_size(target.int(int).size, target.is_signed(int)).unwrap_or(int)))?
        }
        (Class::Bool, _) => number(Type::new(Kind::Bool))?,
        (Class::Float, _) => number(Type::new(Kind::Float(Float::Double)))?,
        (Class::Null, _) => vec![Reading::Spelt("((void *)0)".into())],
        (_, Fact::Text(text)) => text_readings(namespace, text.bytes),
        (_, Fact::Type(ty)) => vec![Reading::Type(own(ty)?)],
        (Class::Function(_), Fact::Function(function)) => {
            let name = function.name().map(|name| Reading::Spelt(name.into()));
            [Reading::Value(own(function.shape().into())?.pointer())].into_iter().chain(name).collect()
        }
        (_, Fact::Object(object)) => {
            let target = own(object.target().into())?;
            let target = if object.is_read_only() { target.constant() } else { target };
            let (pointer, place) = (Reading::Value(target.pointer()), Reading::Place(target.clone()));
            match object.role() {
                Role::Number => vec![Reading::Value(target.unqualified())],
                Role::Pointer => vec![pointer],
                Role::Array => {
                    let lengths = [None].into_iter().chain(object.length().map(|length| Some(length as u64)));
                    lengths.map(|length| Reading::Place(target.array(length))).collect()
                }
                Role::Single if object.shape().form == Form::Pointer => vec![pointer, place],
                Role::Single => vec![place, pointer],
            }
        }
        (Class::Address, _) => vec![Reading::Loose, Reading::Value(namespace.void().ty().pointer())],
        (Class::Buffer, _) => vec![Reading::Loose, Reading::Place(Type::int(Int::UChar).array(None))],
        _ => vec![Reading::Loose],
    })
}

/// Text may be a value, a character, a type, a literal to be joined to others, or a word such as a field's name.
fn text_readings(namespace: &Namespace, bytes: &[u8]) -> Vec<Reading> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_ .*[]<>=!+-&|^%~".contains(byte);
    let words = str::from_utf8(bytes).ok().filter(|_| bytes.iter().all(is_plain));
    let is_type = words.is_some_and(|words| namespace.with_scope(|scope| scope.starts_type(words)));
    let words = words.map(|words| Reading::Spelt(words.into()));
    let (ty, word) = if is_type { (words, None) } else { (None, words) };
    let letter = (bytes.len() == 1).then(|| Reading::Value(Type::int(Int::Char)));
    let characters = Reading::Place(Type::int(Int::Char).constant().array(None));
    let all = [
        Some(Reading::Loose),
        letter,
        ty,
        Some(characters),
        Some(Reading::Spelt(string_literal(bytes))),
        word,
    ];
    all.into_iter().flatten().collect()
}

/// `bytes` as a literal that holds nothing that C or the preprocessor would act on.
fn string_literal(bytes: &[u8]) -> String {
    let escape = |c: char| match c {
        ' '..='~' if !matches!(c, '"' | '\\' | '?') => c.into(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    let escaped = bytes.utf8_chunks().flat_map(|chunk| {
        chunk.valid().chars().map(escape).chain(chunk.invalid().iter().map(|byte| format!("\\{byte:03o}")))
    });
    format!("\"{}\"", escaped.collect::<String>())
}
