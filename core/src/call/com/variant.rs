//! `VARIANT`s to and from script values.
//!
//! What one holds is allocated by Windows, so C may clear it. One that a script makes from a value clears itself at its end.

use super::reference;
use super::system::System;
use crate::convert::{self, pointer, text};
use crate::host::{Fact, Host, TextKind, mismatch};
use crate::memory::{self, Data};
use crate::process::descend;
use crate::shape::{Chore, Form, Shape, TypeRef};
use crate::types::{Float, Guid, Int};
use crate::value::{Object, Resource, Role};
use crate::{Result, bail};

/// The values of `VARENUM` that are converted.
pub(super) mod vt {
    pub const EMPTY: u16 = 0;
    pub const NULL: u16 = 1;
    pub const I2: u16 = 2;
    pub const I4: u16 = 3;
    pub const R4: u16 = 4;
    pub const R8: u16 = 5;
    pub const DATE: u16 = 7;
    pub const BSTR: u16 = 8;
    pub const DISPATCH: u16 = 9;
    pub const ERROR: u16 = 10;
    pub const BOOL: u16 = 11;
    pub const VARIANT: u16 = 12;
    pub const UNKNOWN: u16 = 13;
    pub const I1: u16 = 16;
    pub const UI1: u16 = 17;
    pub const UI2: u16 = 18;
    pub const UI4: u16 = 19;
    pub const I8: u16 = 20;
    pub const UI8: u16 = 21;
    pub const INT: u16 = 22;
    pub const UINT: u16 = 23;
    pub const ARRAY: u16 = 0x2000;
    pub const BYREF: u16 = 0x4000;
}

/// The numbers that a `VARIANT` can hold. The first of each form is the one that it is stored as.
pub(super) const NUMBERS: [(u16, Form); 14] = [
    (vt::I1, Form::I8),
    (vt::UI1, Form::U8),
    (vt::I2, Form::I16),
    (vt::UI2, Form::U16),
    (vt::I4, Form::I32),
    (vt::UI4, Form::U32),
    (vt::I8, Form::I64),
    (vt::UI8, Form::U64),
    (vt::R4, Form::F32),
    (vt::R8, Form::F64),
    (vt::INT, Form::I32),
    (vt::UINT, Form::U32),
    (vt::ERROR, Form::I32),
    (vt::DATE, Form::F64),
];

/// Where a `VARIANT` has its value.
const PAYLOAD: usize = 8;
/// How deep arrays and references may lie in each other.
pub(super) const DEEPEST: usize = 100;

/// Memory that was made for one argument. It is cleared when the call ends, without waiting for a collector.
pub(crate) struct Temporary<H: Host>(H, pub H::Owned);

impl<H: Host> Temporary<H> {
    /// What `value` becomes as an argument of type `shape`, which is or points to a `VARIANT` or a `SAFEARRAY`.
    /// `None` if it passes as it is.
    pub fn new(host: H, shape: &Shape, value: H::Value) -> Result<Option<Self>> {
        let (target, system) = (shape.inner(), System::of(host, shape));
        let made = match host.inspect(value)? {
            Fact::Mapping | Fact::Address(_) | Fact::Pointer(..) => return Ok(None),
            Fact::Null if shape.form.is_pointer() => return Ok(None),
            Fact::Object(object) if target.matches(object.target()) || object.target().form == Form::Void => {
                return Ok(None);
            }
            _ if target.ty().is_variant() => {
                system.new_variants(target.into(), |address| system.store(address, value))?
            }
            _ => system.guarded_array(shape, system.new_array(value)?.1)?,
        };
        Ok(Some(Self(host, made)))
    }
}

impl<H: Host> Drop for Temporary<H> {
    fn drop(&mut self) {
        let host = self.0;
        // If it is left for now, the collector clears it.
        if !std::thread::panicking() {
            _ = host.scoped(|| Data::of(&host, host.borrow(&self.1))?.free().or(Ok(())));
        }
    }
}

/// A `VARIANT` or an array of them, if that is what `ty` is and `init` has script values for it.
#[inline(never)]
pub(crate) fn new_variants<H: Host>(host: H, ty: TypeRef<'_>, init: H::Value) -> Result<Option<H::Owned>> {
    let (element, system) = (ty.shape.inner(), System::of(host, ty.shape));
    if ty.shape.form.is_pointer() || !element.is_automation() || !element.ty().is_variant() {
        return Ok(None);
    }
    let is_ordinary = |value| match host.inspect(value) {
        Ok(Fact::Object(object)) => element.matches(object.target()) && !is_guarded(object),
        fact => matches!(fact, Ok(Fact::Mapping)),
    };
    if ty.shape.form == Form::Record {
        return (!is_ordinary(init))
            .then(|| system.new_variants(ty, |address| system.store(address, init)))
            .transpose();
    }
    let (Fact::Sequence(count), mut all_ordinary) = (host.inspect(init)?, true) else { return Ok(None) };
    host.each_item(init, |_, item| {
        all_ordinary &= is_ordinary(item);
        Ok(())
    })?;
    let (length, size) = (ty.length.unwrap_or(count), element.size()?);
    let fill = |address: usize| {
        host.each_item(init, |index, item| match index < length {
            true => system
                .store(address + index * size, item)
                .map_err(|error| error.inside(format_args!("[{index}]"))),
            false => bail!(Index, "{count} items do not fit '{ty}'"),
        })
    };
    (!all_ordinary).then(|| system.new_variants(TypeRef { length: Some(length), ..ty }, fill)).transpose()
}

fn is_guarded(object: &Object) -> bool {
    object.region().is_some_and(|region| region.resource == Resource::Guarded)
}

/// Frees what the `VARIANT`s in `subject` hold, or the `SAFEARRAY` that it points to.
pub(crate) fn clear<H: Host>(subject: Data<'_, H>) -> Result<()> {
    let (system, size) = (System::of(subject.host, subject.shape()), subject.target().size()?);
    match subject.role() {
        _ if !system.namespace.gate.is_open() => Ok(()),
        Role::Pointer => system.call("SafeArrayDestroy", &[subject.address()]).map(drop),
        _ => (0..subject.length().unwrap_or(1))
            .try_for_each(|index| system.clear(subject.address() + index * size)),
    }
}

impl<H: Host> Data<'_, H> {
    /// The script's value for the `GUID`, `VARIANT` or `SAFEARRAY` that this is or points to.
    pub(crate) fn automation_value(self) -> Result<H::Owned> {
        let (system, target) = (System::of(self.host, self.shape()), self.target());
        let access = self.access(0, target.size()?)?;
        if target.ty().is_guid() {
            return self.host.new_text(Guid(access.site().read()).to_string().as_bytes());
        }
        let found = if target.ty().is_variant() {
            system.load(self.address)?
        } else {
            system.load_array(self.address, None)?
        };
        let Some(value) = found else {
            bail!(Type, "no script value is like what this '{target}' holds; read its fields")
        };
        Ok(value)
    }

    /// Writes what [`Data::automation_value`] reads.
    pub(crate) fn set_automation_value(self, value: H::Value) -> Result<()> {
        let (host, target) = (self.host, self.target());
        let (system, size) = (System::of(host, target), target.size()?);
        if !target.ty().is_variant() {
            let guid = target.ty().is_guid().then(|| convert::guid::read(host, value)).transpose()?;
            let Some(guid) = guid else {
                bail!(Type, "a '{target}' cannot be filled anew; pass a list in its place")
            };
            self.write_access(0, size)?.site().write(guid.0);
            return Ok(());
        }
        self.write_access(0, size)?;
        let draft = system.block(&[], size)?;
        system.store(draft.object().address(), value)?;
        if is_guarded(self.object) {
            system.clear(self.address)?;
        } else if self.region().is_some() && owns(draft.site(host).read()) {
            system.clear(draft.object().address())?;
            bail!(
                Lifetime,
                "nothing would clear this '{target}'; make it from a value, as VARIANT(None) does"
            );
        }
        self.write_access(0, size)?.site().write_bytes(draft.site(host).bytes(size));
        Ok(())
    }
}

/// Whether a `VARIANT` of this kind has something to free.
fn owns(kind: u16) -> bool {
    ![vt::EMPTY, vt::NULL, vt::BOOL].contains(&kind) && NUMBERS.iter().all(|number| number.0 != kind)
}

impl<'a, H: Host> System<'a, H> {
    fn clear(self, address: usize) -> Result<()> {
        let owns = owns(self.read(address, size_of::<u16>(), |place| place.read())?);
        if owns { self.call("VariantClear", &[address]).map(drop) } else { Ok(()) }
    }

    /// Memory of type `ty` that clears itself. `fill` is given its address.
    fn new_variants(self, ty: TypeRef<'_>, fill: impl FnOnce(usize) -> Result<()>) -> Result<H::Owned> {
        let (host, made) = (self.host, memory::zeroed(self.host, ty)?);
        let subject = Data::of(&host, host.borrow(&made.value))?;
        let guarded = memory::with_destructor(
            *made.object(),
            subject,
            host.borrow(&Chore::Clear.bind(host, subject.value)?),
        )?;
        fill(subject.address()).map(|()| guarded)
    }

    /// Stores `value` in the empty `VARIANT` at `address`.
    pub(super) fn store(self, address: usize, value: H::Value) -> Result<()> {
        let host = self.host;
        let (kind, bits) = match host.inspect(value)? {
            Fact::Null => (vt::EMPTY, 0),
            Fact::Bool(truth) => (vt::BOOL, if truth { u16::MAX.into() } else { 0 }),
            Fact::Int(int) if int.fits(32, true) => (vt::I4, (int.bits() as u32).into()),
            Fact::Int(int) if int.fits(64, int.is_negative()) => {
                (if int.fits(64, true) { vt::I8 } else { vt::UI8 }, int.bits() as u64)
            }
            Fact::Int(_) | Fact::Huge(_) => bail!(Overflow, "a VARIANT holds integers of up to 64 bits"),
            Fact::Float(float) => (vt::R8, float.to_bits()),
            Fact::Text(given) if given.kind != TextKind::Bytes => (vt::BSTR, self.new_bstr(value)? as u64),
            Fact::Path => (vt::BSTR, self.new_bstr(value)? as u64),
            Fact::Object(object) if object.role() != Role::Array => {
                let (data, target) = (Data::new(host, value, object), object.target());
                if target.ty().is_variant() {
                    let _open = data.access(0, target.size()?)?;
                    return self.demand("VariantCopy", &[address, data.address()]);
                }
                self.contents(data)?
            }
            Fact::Text(_) | Fact::Object(_) | Fact::Sequence(_) | Fact::Buffer => {
                self.new_array(value).map(|(kind, array)| (vt::ARRAY | kind, array as u64))?
            }
            _ => return Err(mismatch(host, "a number, text, a list or a COM object", value)),
        };
        self.write(address, &(u128::from(bits) << (8 * PAYLOAD) | u128::from(kind)).to_le_bytes())
    }

    /// The kind and the bits of a `VARIANT` that holds a typed number or a COM object.
    fn contents(self, data: Data<'_, H>) -> Result<(u16, u64)> {
        let target = data.target();
        if let Some(methods) = target.methods().filter(|_| data.shape().is_interface()) {
            data.check_open()?;
            self.call_slot(Some(target), reference::ADD, &[data.address()])?;
            return Ok((
                if methods.class.is_dispatch() { vt::DISPATCH } else { vt::UNKNOWN },
                data.address() as u64,
            ));
        }
        let Some(kind) = kind_of(target).filter(|_| data.role() != Role::Pointer) else {
            return Err(mismatch(self.host, "a number, text, a list or a COM object", data.value));
        };
        let (size, mut bytes) = (target.size()?, [0; 8]);
        bytes[..size].copy_from_slice(data.access(0, size)?.site().bytes(size));
        Ok((kind, u64::from_le_bytes(bytes)))
    }

    /// A `BSTR` of Windows' own that holds the text or path `value`.
    pub(super) fn new_bstr(self, value: H::Value) -> Result<usize> {
        let (host, letter) = (self.host, self.namespace.int(Int::Char16));
        let units = match host.inspect(value)? {
            Fact::Text(given) => text::units(given, letter, 2)?,
            _ => text::path(host, value, letter, 2)?.into(),
        };
        let copy = self.block(&units, 2)?;
        match self.call("SysAllocStringLen", &[copy.object().address(), units.len() / 2])? {
            0 => bail!(Memory, "cannot allocate a BSTR of {} bytes", units.len()),
            bstr => Ok(bstr),
        }
    }

    /// The script's value for the `VARIANT` at `address`, if there is one like it.
    fn load(self, address: usize) -> Result<Option<H::Owned>> {
        let _level = descend("VARIANTs", DEEPEST)?;
        match self.read(address, size_of::<u16>(), |place| place.read::<u16>())? {
            kind if kind & vt::BYREF != 0 => {
                self.load_item(kind & !vt::BYREF, self.read_address(address + PAYLOAD)?)
            }
            vt::VARIANT => Ok(None),
            kind => self.load_item(kind, address + PAYLOAD),
        }
    }

    /// Like [`System::load`], with a copy of the `VARIANT` for what no script value is like.
    fn load_or_copy(self, address: usize) -> Result<H::Owned> {
        let copy = || {
            self.new_variants(self.shape("VARIANT")?.into(), |copy| {
                self.demand("VariantCopy", &[copy, address])
            })
        };
        self.load(address)?.map_or_else(copy, Ok)
    }

    /// The script's value for the `VARIANT` at `address`, which is then cleared.
    pub(super) fn take_variant(self, address: usize) -> Result<H::Owned> {
        let value = self.load_or_copy(address);
        self.clear(address).and(value)
    }

    /// The script's value for what lies at `address`, as a `VARIANT` or an array of this `kind` holds it.
    pub(super) fn load_item(self, kind: u16, address: usize) -> Result<Option<H::Owned>> {
        let host = self.host;
        let object = |name: &str| match self.read_address(address)? {
            0 => Ok(host.null()),
            object => reference::shared(host, self.shape(name)?, object),
        };
        Ok(Some(match kind {
            vt::EMPTY | vt::NULL => host.null(),
            vt::BOOL => {
                host.new_bool(self.read(address, size_of::<u16>(), |place| place.read::<u16>())? != 0)
            }
            vt::BSTR => match self.read_address(address)? {
                0 => host.new_text(b"")?,
                bstr => pointer::read_text(host, self.bstr(), bstr, None)?,
            },
            vt::DISPATCH => object("IDispatch *")?,
            vt::UNKNOWN => object("IUnknown *")?,
            vt::VARIANT => self.load_or_copy(address)?,
            _ if kind & vt::ARRAY != 0 => {
                return self.load_array(self.read_address(address)?, Some(kind & !vt::ARRAY));
            }
            _ if let Some(shape) = self.number(kind) => {
                self.read(address, shape.size()?, |place| convert::load(host, shape, place.into()))??
            }
            _ => return Ok(None),
        }))
    }

    /// The type of the numbers of this `kind`.
    pub(super) fn number(self, kind: u16) -> Option<&'a Shape> {
        let (form, target) = (NUMBERS.iter().find(|number| number.0 == kind)?.1, self.namespace.target());
        Some(match form.integer() {
            Some((bits, signed)) => self.namespace.int(target.int_of_size((bits / 8).into(), signed)?),
            None => self.namespace.float(if form == Form::F32 { Float::Float } else { Float::Double }),
        })
    }
}

/// The kind of a `VARIANT` that holds a number of type `shape`.
pub(super) fn kind_of(shape: &Shape) -> Option<u16> {
    let named = [
        ("DATE", vt::DATE, Form::F64),
        ("VARIANT_BOOL", vt::BOOL, Form::I16),
        ("SCODE", vt::ERROR, Form::I32),
    ];
    let by_name = named.iter().find(|(name, _, form)| *form == shape.form && shape.ty().is_named(&[name]));
    by_name
        .map(|it| it.1)
        .or_else(|| NUMBERS.iter().find(|number| number.1 == shape.form).map(|number| number.0))
}
