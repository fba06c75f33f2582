//! Calling a method: its code is found in its object's table or in the library, and called as any function is.

#![allow(unsafe_code)]

mod choice;
pub(crate) mod serve;

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::com::{self, reference};
use super::routes::{Plain, Route};
use crate::host::{Arguments, Host, type_mismatch};
use crate::memory::Data;
use crate::process::{Code, Key, Pace, Pin};
use crate::shape::{Action, Chore, Kept, Method, Namespace, Overload, Plan, Quick, Shape};
use crate::types::{Dispatch, Signature};
use crate::value::{Function, Role};
use crate::{Result, bail};

/// An object, and the arguments that follow it.
#[derive(Clone, Copy)]
pub struct WithThis<V, A>(pub V, pub A);

impl<H: Host, A: Arguments<H>> Arguments<H> for WithThis<H::Value, A> {
    #[inline(always)]
    fn count(self) -> usize {
        self.1.count() + 1
    }

    #[inline(always)]
    fn get(self, index: usize) -> H::Value {
        if index == 0 { self.0 } else { self.1.get(index - 1) }
    }
}

impl Chore {
    /// The script function that does it, with `subject` as its first argument.
    pub(crate) fn bind<H: Host>(self, host: H, subject: H::Value) -> Result<H::Owned> {
        static ALL: [Method; 4] = [
            Method::new(Action::Chore(Chore::Release)),
            Method::new(Action::Chore(Chore::Clear)),
            Method::new(Action::Chore(Chore::Forget)),
            Method::new(Action::Chore(Chore::Serve)),
        ];
        host.bind_method(subject, &ALL[self as usize])
    }
}

impl Method {
    /// Calls it. The first of `args` is its object.
    #[inline(always)]
    pub fn call<H: Host>(&self, host: H, args: impl Arguments<H>) -> Result<H::Results> {
        let quick = self.quick.get().filter(|_| args.count() > 0);
        let Some((quick, this)) = quick.and_then(|quick| Some((quick, Data::within(&host, args.get(0))?)))
        else {
            return self.call_slowly(host, args);
        };
        let overload = quick.overload.get();
        if this.role() != Role::Pointer || !overload.class.get().is_known_as(this.target()) {
            return self.call_slowly(host, args);
        }
        let code = code_in_table(this, quick.offset, quick.word)?;
        if code.address() != overload.known_code.load(Relaxed) {
            return self.call_slowly(host, args);
        }
        if args.count() != quick.plan.get().plain_count() {
            return call_found(
                host,
                overload,
                (quick.function.get(), quick.plan.get(), code),
                this,
                &all_of(args),
            );
        }
        let pace =
            (H::HAS_COSTLY_LOCK && code.address() == quick.first.0.address()).then_some(&quick.first.1);
        let results = Function::lend_as(
            (quick.function.get(), quick.plan.get(), code),
            &overload.guise,
            #[inline(always)]
            |function| {
                pace.inspect(|pace| function.pace.follow(pace));
                let results = match args.count() {
                    1 => Plain::<1, 1>::call(function, host, args),
                    2 => Plain::<2, 2>::call(function, host, args),
                    3 => Plain::<3, 3>::call(function, host, args),
                    _ => function.call(host, args),
                };
                pace.inspect(|pace| pace.follow(&function.pace));
                results
            },
        )?;
        if overload.guise.raises {
            com::checked(host, &overload.guise, quick.function.get(), Some(this), results)
        } else {
            Ok(results)
        }
    }

    /// Does what [`Method::call`] does, in less code.
    pub fn call_slowly<H: Host>(&self, host: H, args: impl Arguments<H>) -> Result<H::Results> {
        self.call_in_full(host, &all_of(args))
    }

    /// Calls it with its object and other `positional` arguments, and then with some by name.
    pub fn call_with_names<'a, H: Host>(
        &self,
        host: H,
        positional: impl Arguments<H>,
        named: impl Iterator<Item = (&'a str, H::Value)>,
    ) -> Result<H::Results> {
        let [only] = self.overloads() else {
            bail!(Type, "{}() is overloaded, so its arguments cannot be given by name", self.name())
        };
        let function = only.function()?;
        // SAFETY: it is never called.
        let parts = (function, function.plan()?, unsafe { Code::new(0) });
        let args =
            Function::lend_as(parts, &only.guise, |function| function.arrange(&all_of(positional), named))?;
        self.call_in_full(host, &args)
    }

    #[inline(never)]
    fn call_in_full<H: Host>(&self, host: H, args: &[H::Value]) -> Result<H::Results> {
        let overloads = match (&self.action, args) {
            (Action::Call(overloads), _) => overloads,
            (_, []) => bail!(Type, "this function is callbridge's own"),
            (Action::Chore(chore), [subject, rest @ ..]) => {
                let subject = Data::of(&host, *subject)?;
                match chore {
                    Chore::Release => reference::release(subject)?,
                    Chore::Clear => com::clear(subject)?,
                    Chore::Forget => serve::forget(subject)?,
                    Chore::Serve => {
                        return serve::answer(subject, rest).map(|result| host.one_result(result));
                    }
                }
                return Ok(host.no_result());
            }
        };
        let this = this_of(&host, &overloads[0], args)?;
        let overload = choice::choose(host, overloads, args)?;
        let (declared, methods) = (&overload.declared, overload.class.get().methods());
        let counted = declared.slot().filter(|_| methods.is_some_and(|it| it.is_counted));
        let counts = counted.filter(|_| args.len() == 1);
        if counts == Some(reference::RELEASE)
            && let Some(left) = reference::before_release(this)?
        {
            return Ok(host.one_result(left));
        }
        let (function, word) =
            (overload.function()?, this.target().namespace().target().pointer_size() as usize);
        let plan =
            function.plan().map_err(|error| error.at(overload.guise.name.as_deref().unwrap_or_default()))?;
        let offset = declared.slot().map(|slot| slot as usize * word);
        let code = match (&declared.dispatch, overload.code.get()) {
            (Dispatch::Virtual(slot), _) => code_in_table(this, *slot as usize * word, word)?,
            (_, Some(code)) => *code,
            (Dispatch::Exported(symbol), None) => {
                let code = exported(function.namespace().root(), symbol, &plan.signature)?;
                *overload.code.get_or_init(|| code)
            }
        };
        let _pin = guard(overload, function, code)?;
        // Microsoft's destructor frees its object only if a flag says so.
        let flag = (declared.is_destructor() && plan.inputs == 2).then(|| host.new_int(1)).transpose()?;
        let args: SmallVec<[_; 8]> =
            args.iter().copied().chain(flag.as_ref().map(|it| host.borrow(it))).collect();
        let is_special =
            declared.is_destructor() || matches!(counted, Some(reference::ADD | reference::RELEASE));
        if let Some(offset) = offset.filter(|_| overloads.len() == 1 && !is_special) {
            let (overload, function, plan) = (Kept::new(overload), Kept::new(function), Kept::new(plan));
            let first = (code, Pace::new(function.get().namespace().blocking));
            self.quick.get_or_init(|| Quick { overload, function, plan, offset, word, first });
        }
        let results = call_found(host, overload, (function, plan, code), this, &args)?;
        if counts == Some(reference::ADD) {
            host.scoped(|| reference::note_added(this))?;
        }
        Ok(results)
    }
}

/// Calls the `code` that was found for `overload` of `this`.
#[inline(never)]
fn call_found<H: Host>(
    host: H,
    overload: &Overload,
    (function, plan, code): (&Shape, &Plan, Code),
    this: Data<'_, H>,
    args: &[H::Value],
) -> Result<H::Results> {
    match overload.guise.raises {
        true => com::call(host, (function, code), &overload.guise, Some(this), args),
        false => Function::lend_as((function, plan, code), &overload.guise, |it| it.call(host, args)),
    }
}

#[inline(never)]
pub(super) fn all_of<H: Host>(args: impl Arguments<H>) -> SmallVec<[H::Value; 8]> {
    (0..args.count()).map(|index| args.get(index)).collect()
}

/// The code of a method that the library of `namespace` exports.
fn exported(namespace: &Namespace, symbol: &str, signature: &Signature) -> Result<Code> {
    let process = &namespace.process;
    let module = match namespace.module.get().filter(|_| namespace.gate.is_open()) {
        Some((module, _)) if let Some(module) = module.upgrade() => module,
        Some((_, Some(path))) => process.open_beside(path)?.into(),
        _ => bail!(Symbol, "'{symbol}' is not virtual, so it needs a loaded library"),
    };
    process.function(&module, Key::Name(symbol), signature)
}

/// The object among `args`, which must be of the class of `overload`.
fn this_of<'a, H: Host>(host: &'a H, overload: &Overload, args: &[H::Value]) -> Result<Data<'a, H>> {
    let (class, name) = (overload.class.get(), &overload.declared.name);
    let this =
        args.first().and_then(|&this| Data::within(host, this)).filter(|this| this.role() != Role::Array);
    let is_instance = |this: &Data<'_, H>| {
        let offset = if class.matches(this.target()) { Some(0) } else { this.target().offset_of_base(class) };
        offset.is_some_and(|offset| offset == 0 || overload.declared.slot().is_none())
    };
    match (this.filter(is_instance), args.first()) {
        (Some(this), _) => Ok(this),
        (None, None) => bail!(Type, "{name}() is a method, so call it as object:{name}(...)"),
        (None, Some(&other)) => {
            let error = type_mismatch(*host, &format!("a pointer to '{}'", class.class_name()), class, other);
            bail!(Type, "{name}() is a method, so call it as object:{name}(...); {error}")
        }
    }
}

/// The code at `offset` in the table of `this`, whose addresses take `word` bytes.
#[inline(always)]
pub(super) fn code_in_table<H: Host>(this: Data<'_, H>, offset: usize, word: usize) -> Result<Code> {
    let table = this.access(0, word)?.site().read_address();
    let pointer = crate::value::Object { address: table, region: None, ..*this.object() };
    let slot = Data::new(this.host, this.value, &pointer).access(offset.cast_signed(), word);
    match slot.map(|slot| slot.site().read_address()) {
        // SAFETY: whoever loads a library promises that its scripts' declarations and casts are true.
        Ok(address @ 1..) => Ok(unsafe { Code::new(address) }),
        found => Err(no_code(this.target(), table, found.err())),
    }
}

#[cold]
fn no_code(class: &Shape, table: usize, error: Option<crate::Error>) -> crate::Error {
    match error {
        Some(error) if table != 0 => error,
        _ => crate::error!(
            Value,
            "this '{}' has no such virtual method: only its library, or implement(), can make a working one",
            class.class_name()
        ),
    }
}

/// Keeps the library that holds `code` loaded, unless the gate of `function`'s library does that or no script has loaded it.
fn guard(overload: &Overload, function: &Shape, code: Code) -> Result<Option<Pin>> {
    let (address, namespace) = (code.address(), function.namespace());
    if overload.known_code.load(Relaxed) == address {
        return Ok(None);
    }
    // A library that the script has also loaded under another name stays for as long as either does.
    let is_guarded = namespace.images.iter().any(|image| image.contains(&address));
    let is_counted = overload.class.get().methods().is_some_and(|methods| methods.is_counted);
    if is_guarded || is_counted || Namespace::all_at(&namespace.process, address).is_empty() {
        overload.known_code.store(address, Relaxed);
        return Ok(None);
    }
    let pin = Pin::new(&namespace.process, address, true);
    super::bind::check_loaded(function, address).map(|()| Some(pin))
}

impl<H: Host> Data<'_, H> {
    /// The method called `name`, if this is an object or points to one that has it.
    #[inline(always)]
    pub fn method(&self, name: &[u8]) -> Option<&Method> {
        self.target().methods().filter(|_| self.role != Role::Array)?.get(name)
    }
}
