//! The members and methods that names lately found, and the messages for those that they did not, which `getattr(x, name, default)`
//! throws away each time.

use callbridge_core::host::Host;
use callbridge_core::memory::Data;
use callbridge_core::shape::{Form, Member, Method};
use callbridge_core::value::Role;
use callbridge_core::{Error, ErrorKind};
use pyo3::ffi;

use crate::host::{Owned, Py3, Value};
use crate::recent::{ENTRIES, Recent};

/// Parts of records, each with its record's identity.
pub struct Parts<T>(Recent<(u64, *const T), { 16 * ENTRIES }>);

pub static MEMBERS: Parts<Member> = Parts(Recent::new());
pub static METHODS: Parts<Method> = Parts(Recent::new());

impl<T> Parts<T> {
    /// The part of `data` that `name` found before.
    #[inline(always)]
    pub fn recall<'a>(&self, host: Py3, data: Data<'a, Py3>, name: Value) -> Option<&'a T> {
        let identity = data.target().identity();
        let (record, part) = self.0.get_among(host, name, identity as usize)?;
        // SAFETY: it lasts as long as its namespace, which all data of this identity keeps alive.
        (record == identity && data.role() != Role::Array).then(|| unsafe { &*part })
    }

    /// Remembers the `part` that `data` gave for `name`.
    #[inline]
    pub fn note<'a>(&self, host: Py3, data: Data<'_, Py3>, name: Value, part: &'a T) -> &'a T {
        let identity = data.target().identity();
        self.0.note_among(host, name, identity as usize, (identity, part));
        part
    }
}

/// A record's shape, and the edition of the declarations that it lies in.
type Subject = (usize, u64);

static MESSAGES: Recent<(Subject, Owned)> = Recent::new();

#[inline]
fn subject(data: Data<'_, Py3>) -> Option<Subject> {
    let record = data.target();
    (record.form == Form::Record && data.role() != Role::Array)
        .then(|| (std::ptr::from_ref(record).addr(), record.namespace().edition()))
}

/// Sets the exception, and says so, if `data` is known to lack `name`.
#[inline]
pub fn raise_again(host: Py3, data: Data<'_, Py3>, name: Value) -> bool {
    let known = MESSAGES.get(host, name).filter(|(known, _)| Some(*known) == subject(data));
    // SAFETY: both are live objects.
    known
        .map(|(_, message)| unsafe { ffi::PyErr_SetObject(ffi::PyExc_AttributeError, message.as_ptr()) })
        .is_some()
}

/// Remembers the `error` that reading `name` gave. A variable has a `value`, unlike other data of its type.
#[cold]
pub fn note_missing(host: Py3, data: Data<'_, Py3>, name: Value, error: &Error) {
    if error.kind() == ErrorKind::Field
        && data.target().fields().is_ok()
        && host.text(name).is_some_and(|name| name.bytes != b"value")
        && let (Some(subject), Ok(message)) = (subject(data), host.new_text(error.to_string().as_bytes()))
    {
        MESSAGES.note(host, name, (subject, message));
    }
}
