//! Python's operators on C data, each translated to one operation of the core.
//!
//! CPython calls every function here on an attached thread, with a cell as `this` and with live objects for the rest.

use std::ffi::{c_int, c_void};
use std::ptr;

use callbridge_core::data::join;
use callbridge_core::host::Host;
use callbridge_core::memory::Data;
use callbridge_core::value::Role;
use callbridge_core::{Result, bail};
use pyo3::basic::CompareOp;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PySlice, PyString};

use super::names::{self, MEMBERS, METHODS};
use super::{buffer, data};
use crate::errors::{self, Script, entry};
use crate::host::{Owned, Py3, Value};
use crate::{function, pickling, probes};

/// Makes slots of bodies that see the host, and `this` as C data. A body may call CPython with what it was given.
macro_rules! slots {
    ($(fn $name:ident($host:ident, $this:ident $(, $argument:tt: $ty:ty)*) -> $raw:ty $body:block)+) => {$(
        pub(super) unsafe extern "C" fn $name(this: Value $(, $argument: $ty)*) -> $raw {
            // SAFETY: CPython calls it on an attached thread, with a cell and with live objects.
            unsafe {
                entry(|$host| {
                    let $this = data($host, this);
                    $body
                })
            }
        }
    )+};
}

pub fn all() -> [(c_int, *mut c_void); 20] {
    let method = |name: &'static std::ffi::CStr, function: ffi::PyCFunction, flags| ffi::PyMethodDef {
        ml_name: name.as_ptr(),
        ml_meth: ffi::PyMethodDefPointer { PyCFunction: function },
        ml_flags: flags,
        ml_doc: ptr::null(),
    };
    let methods = Box::leak(Box::new([
        method(c"__dir__", dir, ffi::METH_NOARGS),
        method(c"__copy__", copy, ffi::METH_NOARGS),
        method(c"__reduce__", reduce, ffi::METH_NOARGS),
        method(c"__enter__", enter, ffi::METH_NOARGS),
        method(c"__exit__", exit, ffi::METH_VARARGS),
        ffi::PyMethodDef::zeroed(),
    ]));
    [
        (ffi::Py_tp_methods, methods.as_mut_ptr().cast()),
        (ffi::Py_tp_getattro, get_attribute as _),
        (ffi::Py_tp_setattro, set_attribute as _),
        (ffi::Py_mp_subscript, get_item as _),
        (ffi::Py_mp_ass_subscript, set_item as _),
        (ffi::Py_mp_length, length as _),
        (ffi::Py_sq_length, length as _),
        (ffi::Py_sq_item, item_at as _),
        (ffi::Py_tp_iter, iterate as _),
        (ffi::Py_nb_bool, is_true as _),
        (ffi::Py_nb_int, to_int as _),
        (ffi::Py_nb_float, to_float as _),
        (ffi::Py_nb_add, add as _),
        (ffi::Py_nb_subtract, subtract as _),
        (ffi::Py_tp_richcompare, compare as _),
        (ffi::Py_tp_hash, hash as _),
        (ffi::Py_tp_repr, repr as _),
        (ffi::Py_tp_call, ffi::PyVectorcall_Call as _),
        (ffi::Py_bf_getbuffer, get_buffer as _),
        (ffi::Py_bf_releasebuffer, buffer::release as _),
    ]
}

slots! {
    fn get_attribute(host, this, name: Value) -> Value {
        match MEMBERS.recall(host, this, name) {
            Some(member) => this.read_member(member).map(Some),
            None => get_other_attribute(host, this, name),
        }
    }
    fn set_attribute(host, this, name: Value, value: Value) -> c_int {
        match MEMBERS.recall(host, this, name) {
            Some(member) => this.set_member(member, assigned(value)?),
            None => set_other_attribute(host, this, name, assigned(value)?),
        }
    }
    fn get_item(host, this, key: Value) -> Value {
        match host.int(key) {
            Some(index) => this.index(index),
            None => get_other_item(host, this, key),
        }
    }
    fn set_item(host, this, key: Value, value: Value) -> c_int {
        match host.int(key) {
            Some(index) => this.set_index(index, assigned(value)?),
            None => set_other_item(host, this, key, assigned(value)?),
        }
    }
    fn length(host, this) -> isize { this.count() }
    fn item_at(host, this, index: isize) -> Value {
        // This is how iteration ends, so it gets no message to format.
        if this.length() == Some(index.cast_unsigned()) {
            ffi::PyErr_SetNone(ffi::PyExc_IndexError);
            return Ok(None);
        }
        this.index(index as i64).map(Some)
    }
    fn iterate(host, this) -> Value { this.count().and_then(|_| host.take(ffi::PySeqIter_New(this.value()))) }
    // Without these two, `int(x)` and `float(x)` would read the bytes of the buffer as digits.
    fn to_int(host, this) -> Value { host.take(ffi::PyNumber_Long(this.number()?.as_ptr())) }
    fn to_float(host, this) -> Value { host.take(ffi::PyNumber_Float(this.number()?.as_ptr())) }
    fn compare(host, this, other: Value, operator: c_int) -> Value {
        match (host.object(other), CompareOp::from_raw(operator)) {
            (Some(other), Some(operator)) => Ok(host.new_bool(operator.matches(this.locus().cmp(&other.locus())))),
            (None, Some(operator @ (CompareOp::Eq | CompareOp::Ne))) if is_string(host, other) => {
                let is_equal = this.equals_string(other)? == Some(true);
                Ok(host.new_bool(is_equal == matches!(operator, CompareOp::Eq)))
            }
            _ => not_implemented(host),
        }
    }
    // The shift keeps the hash from being -1.
    fn hash(host, this) -> isize { Ok(this.key()?.rotate_right(3) >> 1) }
    fn repr(host, this) -> Value { host.new_text(this.describe().as_bytes()) }
    fn call(host, this, args: *const Value, count: usize, keywords: Value) -> Value {
        if !keywords.is_null() && ffi::PyTuple_GET_SIZE(keywords) > 0 {
            bail!(Type, "a C function takes no keyword arguments");
        }
        this.call(function::arguments(args, ffi::PyVectorcall_NARGS(count).cast_unsigned()))
    }
    fn get_buffer(host, this, view: *mut ffi::Py_buffer, flags: c_int) -> c_int { buffer::fill(host, this, view, flags) }
    fn dir(host, this, _: Value) -> Value {
        let mut names = match this.target().fields() {
            _ if this.role() == Role::Array => Vec::new(),
            Ok(fields) => fields.named().iter().map(|member| &*member.name).collect(),
            Err(_) => Vec::from_iter(this.target().size().is_ok().then_some("value")),
        };
        if this.role() != Role::Array {
            names.extend(this.target().methods().map(|methods| methods.names()).unwrap_or_default());
            names.extend(this.target().ty().takes_script_values().then_some("value"));
        }
        PyList::new(host.py(), names).map(Bound::into_any).script(host)
    }
    fn copy(host, this, _: Value) -> Value { this.duplicate() }
    fn reduce(host, this, _: Value) -> Value { errors::with_pyo3(host, |_| pickling::data(host, this)) }
    fn enter(host, this, _: Value) -> Value { Ok(host.own(this.value())) }
    fn exit(host, this, _: Value) -> Value { this.free().map(|()| host.null()) }
}

#[inline(always)]
fn field_name(host: &Py3, name: Value) -> Result<&[u8]> {
    if !host.bound(name).is_instance_of::<PyString>() {
        bail!(Type, "a field's name must be a string");
    }
    // SAFETY: it is a `str`.
    unsafe { probes::utf8(name) }.ok_or_else(|| errors::fetch(*host))
}

#[inline(always)]
fn assigned(value: Value) -> Result<Value> {
    if value.is_null() { bail!(Type, "a part of C data cannot be deleted") } else { Ok(value) }
}

#[inline(never)]
fn get_other_attribute(host: Py3, data: Data<'_, Py3>, name: Value) -> Result<Option<Owned>> {
    if let Some(method) = METHODS.recall(host, data, name) {
        return host.bind_method(data.value(), method).map(Some);
    }
    let field = field_name(&host, name)?;
    let value = if data.is_box_value(field) {
        data.contents()
    } else if names::raise_again(host, data, name) {
        return Ok(None);
    } else if let Some(member) = data.find(field) {
        data.read_member(MEMBERS.note(host, data, name, member))
    } else if let Some(method) = data.method(field) {
        host.bind_method(data.value(), METHODS.note(host, data, name, method))
    } else if field.starts_with(b"_") {
        // SAFETY: both are live objects.
        unsafe { host.take(ffi::PyObject_GenericGetAttr(data.value(), name)) }
    } else {
        data.field(field).inspect_err(|error| names::note_missing(host, data, name, error))
    };
    value.map(Some)
}

#[inline(never)]
fn set_other_attribute(host: Py3, data: Data<'_, Py3>, name: Value, value: Value) -> Result<()> {
    let field = field_name(&host, name)?;
    match data.find(field) {
        Some(member) => data.set_member(MEMBERS.note(host, data, name, member), value),
        None => data.set_field(field, value),
    }
}

#[inline(never)]
fn get_other_item(host: Py3, data: Data<'_, Py3>, key: Value) -> Result<Owned> {
    match slice_bounds(host, data, key)? {
        Some((start, end)) => data.slice(start, end),
        None if let Some(name) = host.text(key) => data.field(name.bytes),
        _ => data.index(data.position(key)?),
    }
}

#[inline(never)]
fn set_other_item(host: Py3, data: Data<'_, Py3>, key: Value, value: Value) -> Result<()> {
    match slice_bounds(host, data, key)? {
        Some((start, end)) => data.set_slice(start, end, value),
        None if let Some(name) = host.text(key) => data.set_field(name.bytes, value),
        _ => data.set_index(data.position(key)?, value),
    }
}

#[inline(always)]
fn slice_bounds(host: Py3, data: Data<'_, Py3>, key: Value) -> Result<Option<(i64, Option<i64>)>> {
    if !host.bound(key).is_instance_of::<PySlice>() {
        return Ok(None);
    }
    // SAFETY: it is a `slice`.
    let slice = unsafe { &*key.cast::<ffi::PySliceObject>() };
    #[inline(always)]
    fn bound(data: Data<'_, Py3>, host: Py3, part: Value) -> Result<Option<i64>> {
        if host.is_null(part) { Ok(None) } else { data.position(part).map(Some) }
    }
    if bound(data, host, slice.step)?.is_some_and(|step| step != 1) {
        bail!(Value, "a slice of C data shows the same memory, so it has no step; slice list(x) instead");
    }
    Ok(Some((bound(data, host, slice.start)?.unwrap_or(0), bound(data, host, slice.stop)?)))
}

unsafe extern "C" fn is_true(this: Value) -> c_int {
    let mut truth = false;
    // SAFETY: CPython gives a cell, on an attached thread.
    let status: c_int = unsafe { entry(|host| data(host, this).is_true().map(|found| truth = found)) };
    if status < 0 { status } else { truth.into() }
}

fn is_string(host: Py3, value: Value) -> bool {
    host.bound(value).is_instance_of::<PyString>() || host.bound(value).is_instance_of::<PyBytes>()
}

fn not_implemented(host: Py3) -> Result<Owned> {
    Ok(host.py().NotImplemented().into_bound(host.py()))
}

unsafe extern "C" fn add(left: Value, right: Value) -> Value {
    // SAFETY: CPython gives live objects on an attached thread, and one of them is a cell.
    unsafe {
        entry(|host| {
            let (this, other) = if host.object(left).is_some() { (left, right) } else { (right, left) };
            let this = data(host, this);
            match is_string(host, other) && this.string_unit().is_some() {
                true => join(host, left, right),
                false => this.advance(this.position(other)?),
            }
        })
    }
}

unsafe extern "C" fn subtract(left: Value, right: Value) -> Value {
    // SAFETY: as in `add`.
    unsafe {
        entry(|host| match (Data::of(&host, left), host.object(right)) {
            (Ok(this), Some(other)) => host.new_int(this.distance(other)?),
            (Ok(this), None) => this.advance(this.position(right)?.saturating_neg()),
            (Err(_), _) => not_implemented(host),
        })
    }
}
