//! Failed `HRESULT`s, with the words that the system or the object has for them.

use super::reference;
use super::system::System;
use crate::convert::{text, whole_number};
use crate::host::Host;
use crate::memory::Data;
use crate::shape::{Guise, Shape};
use crate::types::Guid;
use crate::{Error, ErrorKind, Result, win32};

/// `FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS`
const FROM_SYSTEM: usize = 0x1200;
const LONGEST_MESSAGE: usize = 512;
/// The upper half of an `HRESULT` that holds a `GetLastError()` code.
const FROM_WIN32: u32 = 0x8007;
const CO_E_NOTINITIALIZED: u32 = 0x8004_01F0;
const SUPPORT_ERROR_INFO: Guid = Guid::from_number(0xDF0B3D60_548F_101B_8E65_08002B2BD119);
/// The slots of `ISupportErrorInfo::InterfaceSupportsErrorInfo` and `IErrorInfo::GetDescription`.
const SUPPORTS: u32 = 3;
const GET_DESCRIPTION: u32 = 5;

/// The `results` of a call of `function` that gave only an `HRESULT`, unless that is a failure.
#[inline(always)]
pub(in crate::call) fn checked<H: Host>(
    host: H,
    guise: &Guise,
    function: &Shape,
    this: Option<Data<'_, H>>,
    results: H::Results,
) -> Result<H::Results> {
    let status = host.first_result(results);
    if host.int(host.borrow(&status)) != Some(0) {
        let number = whole_number(host, host.borrow(&status))?.map_or(0, |number| number.bits() as i32);
        check(host, guise, function, this, number)?;
    }
    Ok(host.one_result(status))
}

#[inline]
pub(super) fn check<H: Host>(
    host: H,
    guise: &Guise,
    function: &Shape,
    this: Option<Data<'_, H>>,
    status: i32,
) -> Result<()> {
    if status >= 0 { Ok(()) } else { Err(failure(host, guise, function, this, status)) }
}

#[cold]
#[inline(never)]
fn failure<H: Host>(
    host: H,
    guise: &Guise,
    function: &Shape,
    this: Option<Data<'_, H>>,
    status: i32,
) -> Error {
    let label =
        guise.name.as_ref().map_or_else(|| format!("function '{function}'"), |name| format!("{name}()"));
    System::of(host, function).failure(&label, status, this)
}

impl<H: Host> System<'_, H> {
    /// The error for a `status` that `label` gave, perhaps as a method of `this`.
    #[cold]
    pub fn failure(self, label: &str, status: i32, this: Option<Data<'_, H>>) -> Error {
        let code = status.cast_unsigned();
        let own =
            this.filter(|this| this.shape().is_interface()).and_then(|this| self.description(this).ok()?);
        let of_win32 = || (code >> 16 == FROM_WIN32).then(|| self.message(code & 0xffff).ok()?)?;
        let words = own.or_else(|| self.message(code).ok()?).or_else(of_win32);
        let words =
            words.map(|words| format!(": {}", words.trim_end().trim_end_matches('.'))).unwrap_or_default();
        let name = win32::status_names(status).first().map(|name| format!("{name}, ")).unwrap_or_default();
        let hint =
            if code == CO_E_NOTINITIALIZED { "; call CoInitializeEx on this thread first" } else { "" };
        let kind = ErrorKind::Status { status: status.into(), errno: 0 };
        Error::new(kind, format_args!("{label} failed{words} ({name}{code:#010x}){hint}"))
    }

    fn message(self, code: u32) -> Result<Option<String>> {
        let buffer = self.block(&[], 2 * LONGEST_MESSAGE)?;
        let words = [FROM_SYSTEM, 0, code as usize, 0, buffer.object().address(), LONGEST_MESSAGE, 0];
        let length = (self.call("FormatMessageW", &words)? as u32 as usize).min(LONGEST_MESSAGE);
        Ok(text::to_string(buffer.site(self.host).bytes(2 * length), 2).ok().filter(|text| !text.is_empty()))
    }

    /// What `this` said through `SetErrorInfo`, if it promises that for its interface.
    fn description(self, this: Data<'_, H>) -> Result<Option<String>> {
        let iid = self.block(&crate::convert::guid::of_interface(this.target())?.0, 0)?;
        let support = self.is_windows().then(|| self.query(this, SUPPORT_ERROR_INFO)).transpose()?;
        let Some(Ok(support)) = support else { return Ok(None) };
        let supports = self.call_slot(None, SUPPORTS, &[support, iid.object().address()]);
        self.call_slot(None, reference::RELEASE, &[support])?;
        let cell = self.block(&[], self.word())?;
        if supports? as i32 != 0 || self.call("GetErrorInfo", &[0, cell.object().address()])? as i32 != 0 {
            return Ok(None);
        }
        let info = cell.site(self.host).read_address();
        let status = self.call_slot(None, GET_DESCRIPTION, &[info, cell.object().address()]);
        self.call_slot(None, reference::RELEASE, &[info])?;
        let bstr = cell.site(self.host).read_address();
        if status? as i32 != 0 || bstr == 0 {
            return Ok(None);
        }
        let size =
            self.read(bstr - size_of::<u32>(), size_of::<u32>(), |place| place.read::<u32>())? as usize;
        let words = self.read(bstr, size, |place| text::to_string(place.bytes(size), 2).ok());
        self.call("SysFreeString", &[bstr]).and(words)
    }
}
