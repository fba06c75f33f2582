//! COM's rules for calls: status codes, out-parameters, references, and the values of Automation.

mod array;
mod create;
mod outputs;
pub(crate) mod reference;
mod status;
mod system;
mod variant;

use std::sync::Arc;

pub use create::{create, query};
pub(super) use status::checked;
pub(crate) use variant::{Temporary, clear, new_variants};

use super::method::all_of;
use crate::Result;
use crate::convert::whole_number;
use crate::host::{Arguments, Host};
use crate::memory::Data;
use crate::process::Code;
use crate::shape::{Guise, Plan, Shape};
use crate::types::{Direction, Signature};
use crate::value::Function;

/// The DLLs whose functions give text in COM's memory, as the Win32 table names them.
const SHARERS_OF_MEMORY: [&str; 5] =
    [" ole32.dll", " combase.dll", " shell32.dll", " shlwapi.dll", " propsys.dll"];

/// Calls the function of type `shape` at `code`, which returns an `HRESULT`. What `args` leaves out comes back in its place.
pub(super) fn call<H: Host>(
    host: H,
    (shape, code): (&Shape, Code),
    guise: &Guise,
    this: Option<Data<'_, H>>,
    args: &[H::Value],
) -> Result<H::Results> {
    let (whole, mut spare) = (shape.plan()?, None);
    let lacking = whole.inputs.checked_sub(args.len()).filter(|&lacking| lacking <= whole.omissible);
    let lacking = if whole.is_safecall { whole.omissible } else { lacking.unwrap_or(0) };
    let make = || {
        let (mut signature, mut fenced) = (Signature::clone(&whole.signature), Vec::new());
        for (position, param) in signature.params.iter_mut().enumerate().rev().take(lacking) {
            param.direction = Direction::Out;
            if !whole.is_safecall && !whole.has_bounds && param.may_be_unmarked_array() {
                fenced.push(position);
            }
        }
        Plan::with_fences(shape.namespace(), Arc::new(signature), &[], &fenced)
    };
    let plan = match lacking > 0 || whole.is_safecall {
        true => whole.variants.find(|plan| plan.inputs + lacking == whole.inputs, make, &mut spare)?,
        false => whole,
    };
    let results = Function::lend_as((shape, plan, code), guise, |function| function.call(host, args))?;
    if plan.has_outputs {
        return Ok(results);
    }
    let results = checked(host, guise, shape, this, results)?;
    Ok(if whole.is_safecall { host.no_result() } else { results })
}

impl Function {
    /// Calls a function that is `safecall`, or with fewer arguments than it takes.
    #[inline(never)]
    pub(super) fn call_otherwise<H: Host>(&self, host: H, args: impl Arguments<H>) -> Result<H::Results> {
        let plan = self.plan();
        let may_lack = self.fails_on().is_none() && self.free().is_none() && self.guise().is_none();
        if !(plan.is_safecall
            || (may_lack && (plan.inputs - plan.omissible..plan.inputs).contains(&args.count())))
        {
            return Err(self.wrong_count(args.count()));
        }
        let gives_text =
            self.origin().is_some_and(|origin| SHARERS_OF_MEMORY.iter().any(|dll| origin.ends_with(dll)));
        let guise = Guise { name: self.names().name, has_this: false, raises: true, gives_text };
        call(host, (self.shape(), self.code), &guise, None, &all_of(args))
    }
}

/// The number that `holder` keeps under `key`.
pub(crate) fn linked_number<H: Host>(host: H, holder: H::Value, key: usize) -> Result<Option<i64>> {
    let Some(linked) = host.link(Some(holder), key)? else { return Ok(None) };
    Ok(whole_number(host, host.borrow(&linked))?.and_then(|number| number.to_i64()))
}

pub(crate) fn link_number<H: Host>(host: H, holder: H::Value, key: usize, number: i64) -> Result<()> {
    host.set_link(Some(holder), key, Some(host.borrow(&host.new_int(number)?)))
}
