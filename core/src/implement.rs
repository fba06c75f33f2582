//! A script's object as a C++ object or a COM one. `call::method::serve` answers its calls.

use std::sync::Arc;

use crate::call::com::link_number;
use crate::call::method::serve::{E_FAIL, SLOT};
use crate::host::Host;
use crate::memory::{self, Data, links};
use crate::shape::{Chore, Methods, Shape, TypeRef};
use crate::types::{self, Convention, Kind, Param, Signature, Type};
use crate::value::{Object, Resource};
use crate::{Result, bail, callback, data};

/// The words before a table, where C++ looks for its object's offset and type.
const TABLE_HEAD: usize = 2;

/// A pointer to a new object of the class `ty`, whose virtual methods are those of `subject`.
///
/// A COM object lives while the script or C holds it. Any other lives until it is freed, or C++ deletes it.
pub fn implement<H: Host>(host: H, ty: TypeRef<'_>, subject: H::Value) -> Result<H::Owned> {
    let class = if ty.shape.form.is_pointer() { ty.shape.inner() } else { ty.shape };
    let Some(methods) = class.methods().filter(|methods| methods.class.slots() > 0) else {
        class.size()?;
        bail!(Type, "implement(): '{class}' has no virtual methods")
    };
    let (pointer, namespace, slots) = (class.pointer(), class.namespace(), methods.class.slots() as usize);
    if methods.class.has_second_table(namespace.target()) {
        bail!(
            Declaration,
            "implement(): '{class}' has two bases with virtual methods; implement each by itself"
        );
    }
    let word = pointer.size()?;
    let table = class.size()?.next_multiple_of(word) + TABLE_HEAD * word;
    // In words, so that the block's links look for its pointers there.
    let words = TypeRef { shape: namespace.void().pointer().array(), length: Some(table / word + slots) };
    let block = memory::zeroed(host, words)?;
    let start = block.object().address();
    block.site(host).write_address(start + table);
    let handle = data::handle(host, namespace, host.borrow(&block.value))?;
    let key = Data::of(&host, host.borrow(&handle))?.address();
    let post = |keeper| {
        memory::borrowed(
            host,
            Object::pointer(pointer, key),
            (0, usize::MAX),
            (Resource::Noted, false),
            keeper,
        )
    };

    let (mut has_any, mut has_own) = (false, false);
    for (slot, method) in methods.class.methods.iter().filter_map(|method| Some((method.slot()?, method))) {
        host.scoped(|| {
            let post = post(subject)?;
            let (post, is_supplied) =
                (host.borrow(&post), method.is_destructor() || (methods.is_counted && slot < 3));
            let function =
                if is_supplied { None } else { function_for(host, class, methods, method, subject)? };
            (has_any, has_own) = (has_any || function.is_some(), has_own || !is_supplied);
            host.set_link(Some(post), links::ACTION, function.as_ref().map(|it| host.borrow(it)))?;
            link_number(host, post, SLOT, slot.into())?;
            let (shape, gives_status) = slot_type(class, method, function.is_some())?;
            let failure = gives_status.then(|| host.new_int(E_FAIL.into())).transpose()?;
            let options =
                callback::Options { error: failure.as_ref().map(|it| host.borrow(it)), unwind: false };
            let made =
                callback::new(host, shape.into(), host.borrow(&Chore::Serve.bind(host, post)?), &options)?;
            let (made, site) = (host.borrow(&made), block.site(host).at(table + slot as usize * word));
            site.write_pointer(host, Data::of(&host, made)?.address(), Some(made))
        })
        .map_err(|error| error.at(format_args!("implement {}.{}", class.class_name(), method.name)))?;
    }
    if has_own && !has_any {
        let names = methods.names().join(", ");
        bail!(
            Type,
            "implement(): the {} has none of the methods of '{}', which are {names}",
            host.type_name(subject),
            class.class_name()
        );
    }

    let memory = Data::of(&host, host.borrow(&block.value))?;
    let view = Object::pointer(pointer, start).publish(host, memory.owner())?;
    let end = post(host.borrow(&handle))?;
    let end = Chore::Forget.bind(host, host.borrow(&end))?;
    let object = memory::with_destructor(
        Object::pointer(pointer, start),
        Data::of(&host, host.borrow(&view))?,
        host.borrow(&end),
    )?;
    host.set_link(None, key, (!methods.is_counted).then(|| host.borrow(&object)))?;
    Ok(object)
}

/// The function of `subject` that answers for `method`. Only one that gives nothing or an `HRESULT` may be missing.
fn function_for<H: Host>(
    host: H,
    class: &Shape,
    methods: &Methods,
    method: &types::Method,
    subject: H::Value,
) -> Result<Option<H::Owned>> {
    let is_overloaded = methods.class.is_overloaded(method);
    let own =
        if is_overloaded && method.ty.is_ok() { host.method_of(subject, &method.full_name())? } else { None };
    let found = own.map_or_else(|| host.method_of(subject, &method.name), |own| Ok(Some(own)))?;
    let signature = match (method.signature(), &method.ty) {
        (None, Err(reason)) if !can_ignore_arguments(class) || (found.is_some() && !is_overloaded) => {
            return Err(reason.clone());
        }
        (None, _) => return Ok(None),
        (Some(signature), _) => signature,
    };
    let is_optional = *signature.result.kind() == Kind::Void || gives_status(signature);
    if found.is_none() && !is_optional {
        bail!(
            Type,
            "the {} lacks it, and C needs its result: {}",
            host.type_name(subject),
            method.prototype()
        );
    }
    Ok(found)
}

fn gives_status(signature: &Signature) -> bool {
    signature.result.is_hresult() || signature.convention == Convention::Safecall
}

/// Whether a method can return without knowing its parameters. On 32-bit Windows it must pop them.
fn can_ignore_arguments(class: &Shape) -> bool {
    class.namespace().target().method_convention() == Convention::C
}

/// The type of the callback for `method`, and whether it gives an `HRESULT`. Unless the script `has_function` for it,
/// its arguments need not be ones that a script could take.
fn slot_type<'a>(class: &'a Shape, method: &types::Method, has_function: bool) -> Result<(&'a Shape, bool)> {
    let of = |signature| class.namespace().shape(&Type::new(Kind::Function(Arc::new(signature))));
    let bare = |result| of(Signature::new(result, vec![Param::new(class.ty().pointer())]));
    let Some(signature) = method.signature() else { return Ok((bare(Type::new(Kind::Void)), false)) };
    let shape = of(signature.clone());
    match shape.plan() {
        Err(_) if !has_function && can_ignore_arguments(class) => Ok((bare(signature.result.clone()), false)),
        plan => plan.map(|_| (shape, gives_status(signature))),
    }
}
