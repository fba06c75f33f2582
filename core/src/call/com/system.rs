//! Windows' own functions and memory, in the process of one library. Every argument and result here is a word.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::call::method::code_in_table;
use crate::convert::whole_number;
use crate::host::Host;
use crate::memory::{self, Data, Made};
use crate::process::{Code, Key, Place, keeping_errno};
use crate::shape::{Guise, Kept, Namespace, Shape, lock};
use crate::target::Os;
use crate::types::{Convention, Int, Kind, Param, Signature, Type};
use crate::value::{Function, Object};
use crate::{Result, bail};

/// Windows, as one library's process has it.
#[derive(Clone, Copy)]
pub(super) struct System<'a, H: Host> {
    pub host: H,
    pub namespace: &'a Namespace,
}

impl<'a, H: Host> System<'a, H> {
    /// The system of the library that `shape` belongs to.
    pub fn of(host: H, shape: &'a Shape) -> Self {
        Self { host, namespace: shape.namespace().root() }
    }

    pub fn is_windows(self) -> bool {
        self.namespace.target().os == Os::Windows
    }

    /// The size of an address.
    pub fn word(self) -> usize {
        self.namespace.target().pointer_size() as usize
    }

    /// Calls a function of ole32, oleaut32 or kernel32.
    pub fn call(self, name: &'static str, words: &[usize]) -> Result<usize> {
        let known = lock(&self.namespace.system).get(name).copied();
        let (shape, code) = known.map_or_else(|| self.find(name, words.len()), Ok)?;
        self.run(name, shape.get(), code, words)
    }

    /// Calls one that returns an `HRESULT`, and raises that if it is a failure.
    pub fn demand(self, name: &'static str, words: &[usize]) -> Result<()> {
        let status = self.call(name, words)? as i32;
        if status < 0 { Err(self.failure(&format!("{name}()"), status, None)) } else { Ok(()) }
    }

    #[cold]
    fn find(self, name: &'static str, count: usize) -> Result<(Kept<Shape>, Code)> {
        if !self.is_windows() {
            bail!(Symbol, "this needs {name} of Windows, and the library is for {}", self.namespace.target());
        }
        let dll = match name {
            "FormatMessageW" => "kernel32",
            _ if name.starts_with("Co") || name.starts_with("CLSID") => "ole32",
            _ => "oleaut32",
        };
        let (process, shape) = (&self.namespace.process, self.function_type(count, Convention::Stdcall));
        let code = process.function(&process.open_beside(dll)?, Key::Name(name), &shape.plan()?.signature)?;
        Ok(*lock(&self.namespace.system).entry(name).or_insert((Kept::new(shape), code)))
    }

    fn function_type(self, count: usize, written: Convention) -> &'a Shape {
        let target = self.namespace.target();
        let word = Type::int(target.int_of_size(target.pointer_size(), false).unwrap_or(Int::UInt));
        let signature = Signature::new(word.clone(), vec![Param::new(word); count]);
        let signature = Signature { convention: target.convention(written), ..signature };
        self.namespace.shape(&Type::new(Kind::Function(Arc::new(signature))))
    }

    /// Calls the method in `slot` of the object that `words` starts with. It has the convention of that of `class`.
    pub fn call_slot(self, class: Option<&Shape>, slot: u32, words: &[usize]) -> Result<usize> {
        let declared =
            class.and_then(Shape::methods).and_then(|methods| methods.class.at_slot(slot)?.signature());
        let shape = self.function_type(words.len(), declared.map_or(Convention::Stdcall, |it| it.convention));
        let code =
            self.with_data(words[0], |this| code_in_table(this, slot as usize * self.word(), self.word()))?;
        self.run("a method of IUnknown", shape, code, words)
    }

    fn run(self, name: &str, shape: &Shape, code: Code, words: &[usize]) -> Result<usize> {
        let (host, mut result) = (self.host, 0);
        let guise = Guise { name: Some(name.into()), ..Guise::default() };
        host.scoped(|| {
            let owned =
                words.iter().map(|&word| host.new_int(word as i64)).collect::<Result<SmallVec<[_; 8]>>>()?;
            let args: SmallVec<[_; 8]> = owned.iter().map(|word| host.borrow(word)).collect();
            let call = |function: &Function| keeping_errno(|| function.call(host, &args[..]));
            let given = host.first_result(Function::lend_as((shape, shape.plan()?, code), &guise, call)?);
            result = whole_number(host, host.borrow(&given))?.map_or(0, |word| word.bits() as usize);
            Ok(())
        })?;
        Ok(result)
    }

    fn with_data<R>(self, address: usize, work: impl FnOnce(Data<'_, H>) -> Result<R>) -> Result<R> {
        let (pointer, null) = (Object::pointer(self.namespace.void().pointer(), address), self.host.null());
        work(Data::new(self.host, self.host.borrow(&null), &pointer))
    }

    /// Gives `read` the `size` bytes of C's memory at `address`.
    pub fn read<R>(self, address: usize, size: usize, read: impl FnOnce(Place<'_>) -> R) -> Result<R> {
        self.with_data(address, |data| Ok(read(*data.access(0, size)?.site())))
    }

    pub fn read_address(self, address: usize) -> Result<usize> {
        self.read(address, self.word(), |place| place.read_address())
    }

    pub fn write(self, address: usize, bytes: &[u8]) -> Result<()> {
        self.with_data(address, |data| {
            data.write_access(0, bytes.len())?.site().write_bytes(bytes);
            Ok(())
        })
    }

    /// Memory for C to use, which starts with `bytes` and has `size` in all.
    pub fn block(self, bytes: &[u8], size: usize) -> Result<Made<H>> {
        let made = memory::zeroed(self.host, self.namespace.bytes(size.max(bytes.len())))?;
        made.site(self.host).write_bytes(bytes);
        Ok(made)
    }

    /// The type that the library's declarations give to `text`.
    pub fn shape(self, text: &str) -> Result<&'a Shape> {
        Ok(self.namespace.parse_type(text.as_bytes())?.shape)
    }

    pub fn bstr(self) -> &'a Shape {
        self.namespace.shape(&Type::int(Int::Char16).pointer().aliased("BSTR".into()))
    }
}
