//! Functions and methods with raw entry points. pyo3's way in costs more than most operations on C data do.

use std::ffi::CString;

use callbridge_core::host::Host;
use callbridge_core::{Result, bail};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};

use crate::function::arguments;
use crate::host::{Py3, Value};

/// Makes a list of definitions. Each function sees the host and its module or instance, and then has three lists of
/// parameters: required ones, optional ones, and optional keywords. `None` is the same as leaving one out.
macro_rules! quick_functions {
    ($(
        $(#[doc = $doc:literal])+
        fn $name:ident($host:ident, $this:pat, [$($required:ident),*], [$($optional:ident),*], [$($keyword:ident),*])
        $body:block
    )+) => {[$({
        const DEFINITION: $crate::quick::Definition = $crate::quick::Definition {
            name: stringify!($name),
            doc: &[$($doc),+],
            parameters: [&[$(stringify!($required)),*], &[$(stringify!($optional)),*], &[$(stringify!($keyword)),*]],
            entry: call,
        };
        unsafe extern "C" fn call(this: Value, args: *const Value, count: isize, keywords: Value) -> Value {
            let body = |$host: Py3, $this: Value, [$($required,)* $($optional,)* $($keyword,)*]: [Value; _]| {
                $(let $optional = $crate::quick::given($host, $optional);)*
                $(let $keyword = $crate::quick::given($host, $keyword);)*
                $body
            };
            // SAFETY: CPython calls it on an attached thread, by the protocol of fast calls with keywords.
            unsafe { $crate::errors::entry(|host| body(host, this, DEFINITION.bind(host, args, count, keywords)?)) }
        }
        DEFINITION
    }),+]};
}

/// One function.
pub struct Definition {
    pub name: &'static str,
    pub doc: &'static [&'static str],
    /// The required, the optional and the keyword-only.
    pub parameters: [&'static [&'static str]; 3],
    pub entry: ffi::PyCFunctionFastWithKeywords,
}

/// An optional argument.
#[inline(always)]
pub fn given(host: Py3, value: Value) -> Option<Value> {
    (!value.is_null() && !host.is_null(value)).then_some(value)
}

fn plain(name: &str) -> &str {
    name.trim_start_matches("r#")
}

impl Definition {
    /// The arguments in the order of the parameters, with NULL for those that were left out.
    ///
    /// # Safety
    ///
    /// The last three are those of a fast call.
    #[inline(always)]
    pub unsafe fn bind<const N: usize>(
        &'static self,
        host: Py3,
        args: *const Value,
        count: isize,
        keywords: Value,
    ) -> Result<[Value; N]> {
        let ([required, optional, _], count) = (self.parameters.map(<[_]>::len), count.cast_unsigned());
        // SAFETY: there are so many arguments, and the values of the keywords follow them.
        unsafe {
            if keywords.is_null() && (required..=required + optional).contains(&count) {
                return Ok(std::array::from_fn(|index| {
                    if index < count { *args.add(index) } else { Value::default() }
                }));
            }
            let names = (!keywords.is_null()).then(|| host.bound(keywords).cast_unchecked::<PyTuple>());
            let names: Vec<_> =
                names.iter().flat_map(|names| names.iter_borrowed().map(|name| name.as_ptr())).collect();
            let mut bound = [Value::default(); N];
            self.arrange(host, arguments(args, count + names.len()).split_at(count), &names, &mut bound)?;
            Ok(bound)
        }
    }

    #[inline(never)]
    fn arrange(
        &self,
        host: Py3,
        (positional, values): (&[Value], &[Value]),
        names: &[Value],
        bound: &mut [Value],
    ) -> Result<()> {
        let (function, [required, optional, _]) = (plain(self.name), self.parameters);
        let most = required.len() + optional.len();
        if positional.len() > most {
            bail!(Type, "{function}() takes at most {most} positional arguments, got {}", positional.len());
        }
        bound[..positional.len()].copy_from_slice(positional);
        for (&name, &value) in names.iter().zip(values) {
            let text = host.text(name).map_or(&[][..], |text| text.bytes);
            let mut known = self.parameters.into_iter().flatten();
            match known.position(|known| plain(known).as_bytes() == text) {
                Some(index) if bound[index].is_null() => bound[index] = value,
                Some(_) => bail!(Type, "{function}() got '{}' twice", text.escape_ascii()),
                None => bail!(Type, "{function}() takes no argument '{}'", text.escape_ascii()),
            }
        }
        match required.iter().zip(bound).find(|(_, value)| value.is_null()) {
            Some((name, _)) => bail!(Type, "{function}() lacks the argument '{}'", plain(name)),
            None => Ok(()),
        }
    }

    /// What CPython keeps for good. `first` stands for the module or the instance in its signature.
    fn leak(&self, first: &str) -> PyResult<*mut ffi::PyMethodDef> {
        let (name, [required, optional, keywords]) = (plain(self.name), self.parameters);
        let with_none =
            |names: &[&str]| names.iter().map(|name| format!(", {name}=None")).collect::<String>();
        let required: String = required.iter().map(|name| format!(", {}", plain(name))).collect();
        let (optional, star) = (with_none(optional), if keywords.is_empty() { "" } else { ", *" });
        let doc = self.doc.iter().map(|line| line.trim()).collect::<Vec<_>>().join("\n");
        let doc = format!("{name}({first}{required}{optional}{star}{})\n--\n\n{doc}", with_none(keywords));
        Ok(Box::into_raw(Box::new(ffi::PyMethodDef {
            ml_name: CString::new(name)?.into_raw(),
            ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: self.entry },
            ml_flags: ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
            ml_doc: CString::new(doc)?.into_raw(),
        })))
    }

    pub fn add_to_module(&self, module: &Bound<'_, PyModule>) -> PyResult<()> {
        let (method, name) = (self.leak("$module")?, module.name()?);
        // SAFETY: the definition lasts, and the others are live objects.
        let function = unsafe {
            Bound::from_owned_ptr_or_err(
                module.py(),
                ffi::PyCFunction_NewEx(method, module.as_ptr(), name.as_ptr()),
            )?
        };
        module.add(plain(self.name), function)
    }

    /// Makes it a method, which CPython calls only for an instance of `class`.
    pub fn add_to_class(&self, class: &Bound<'_, PyType>) -> PyResult<()> {
        let method = self.leak("$self")?;
        // SAFETY: as above.
        let method = unsafe {
            Bound::from_owned_ptr_or_err(class.py(), ffi::PyDescr_NewMethod(class.as_type_ptr(), method))?
        };
        class.setattr(plain(self.name), method)
    }
}
