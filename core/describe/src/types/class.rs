//! What a record has beyond its members: bases, methods, and the ways in which C++ treats it apart.
//!
//! Headers, debug info, the Win32 table and C's `lpVtbl` structs all end in a [`Class`], so one mechanism calls them.

use std::sync::Arc;

use super::{Field, Guid, Kind, Name, Param, Record, Signature, Type};
use crate::{Error, Result, Target};

/// The name of the virtual destructor that also frees its object. C++ reserves it, so no method has it.
pub const DELETE: &str = "delete";
/// The name of the one that does not, which has a slot of its own in Itanium's order.
pub const DESTROY: &str = "~";
/// The name of the member that points to a C++ object's virtual table.
pub const TABLE_POINTER: &str = "_vptr";
/// The methods with which every COM interface starts.
pub const UNKNOWN_METHODS: [&str; 3] = ["QueryInterface", "AddRef", "Release"];

/// A C++ class or a COM interface.
#[derive(Clone, Debug, Default)]
pub struct Class {
    /// Its direct bases, each with its offset.
    pub bases: Vec<(Type, u64)>,
    /// Its methods, with those that it inherits.
    pub methods: Vec<Method>,
    /// The identifier of a COM interface.
    pub iid: Option<Guid>,
    /// Why its members cannot be laid out. Its methods can still be called.
    pub flaw: Option<Error>,
    /// What sets it apart from a C struct.
    pub traits: Traits,
    /// Where the members of a derived class start. It is zero for an empty class.
    pub data_size: u64,
    /// The types and constants that are declared inside it, or inherited.
    pub names: Vec<Name>,
}

/// What the ABIs ask about a class. All are false for a C struct.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traits {
    /// Only C++ can copy or destroy it, so it cannot travel by value.
    pub needs_code: bool,
    /// It, or something inside it, has an assignment operator of its own.
    pub assigns: bool,
    /// It has a constructor, a base or a private member, so Microsoft's rules never return it in registers.
    pub is_encapsulated: bool,
    /// It is no POD, so in Itanium's rules a derived class uses its last padding.
    pub lends_padding: bool,
    /// An empty class lies at its start.
    pub starts_empty: bool,
}

/// One method.
#[derive(Clone, Debug)]
pub struct Method {
    /// Its name, such as `Read` or `operator==`.
    pub name: Name,
    /// How its code is found.
    pub dispatch: Dispatch,
    /// Its type, with `this` first; or why it cannot be called. It has its slot all the same.
    pub ty: Result<Type>,
    /// Its parameters as C++ tells overloads apart, if it was declared in C++.
    pub key: Option<Name>,
}

/// Where a method's code is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dispatch {
    /// In this slot of the object's virtual table.
    Virtual(u32),
    /// The library exports it under this qualified name.
    Exported(Name),
}

impl Method {
    /// Its slot, if it is virtual.
    pub fn slot(&self) -> Option<u32> {
        if let Dispatch::Virtual(slot) = self.dispatch { Some(slot) } else { None }
    }

    /// Whether it is a virtual destructor.
    pub fn is_destructor(&self) -> bool {
        self.key.is_some() && [DELETE, DESTROY].contains(&&*self.name)
    }

    /// Its signature, if it can be called.
    pub fn signature(&self) -> Option<&Signature> {
        self.ty.as_ref().ok()?.signature().map(|signature| &**signature)
    }

    /// The signature that scripts see, which has no `this`. Microsoft's destructor also hides a flag.
    pub fn outline(&self) -> Option<Signature> {
        let outline = self.signature()?.without_this();
        Some(if self.is_destructor() { Signature { params: Vec::new(), ..outline } } else { outline })
    }

    /// Its declaration as scripts see it.
    pub fn prototype(&self) -> String {
        let declared = |outline| Type::new(Kind::Function(Arc::new(outline))).declaration(&self.name);
        self.outline().map_or_else(|| self.name.to_string(), declared)
            + if self.is_const() { " const" } else { "" }
    }

    /// The name that tells it from its overloads, such as `add(int, double) const`.
    pub fn full_name(&self) -> String {
        let Some(signature) = self.signature() else { return self.name.to_string() };
        let types: Vec<_> = signature.params.iter().skip(1).map(|param| param.ty.to_string()).collect();
        let types = types.join(", ").replace("struct ", "").replace("enum ", "").replace("union ", "");
        format!("{}({types}){}", self.name, if self.is_const() { " const" } else { "" })
    }

    /// Whether it promises to leave its object as it is.
    pub fn is_const(&self) -> bool {
        self.signature()
            .and_then(|signature| signature.params.first()?.ty.pointee())
            .is_some_and(Type::is_const)
    }

    /// The entries for a virtual destructor of `class` whose first slot is `slot`.
    pub fn destructors(target: Target, class: &Type, slot: u32) -> Vec<Self> {
        let this = Param { name: Some("this".into()), ..Param::new(class.pointer()) };
        let method = |name: &str, slot, result: Type, params: Vec<Param>| {
            let convention = target.method_convention();
            let ty = Type::new(Kind::Function(Arc::new(Signature {
                convention,
                ..Signature::new(result, params)
            })));
            Self { name: name.into(), dispatch: Dispatch::Virtual(slot), ty: Ok(ty), key: Some("".into()) }
        };
        let void = Type::new(Kind::Void);
        if target.has_microsoft_classes() {
            let flags = Param::new(Type::int(super::Int::UInt));
            return vec![method(DELETE, slot, void, vec![this, flags])];
        }
        let destroy = method(DESTROY, slot, void.clone(), vec![this.clone()]);
        vec![destroy, method(DELETE, slot.saturating_add(1), void, vec![this])]
    }
}

impl Class {
    /// Adds a base that debug info has placed. Only a base at the start shares the class's virtual table.
    pub(crate) fn inherit(&mut self, base: Type, offset: u64, target: Target) {
        let shares_table = offset == 0 && self.slots() == 0;
        let theirs = base.as_record().and_then(|record| record.declared_class());
        let methods = theirs.iter().flat_map(|class| &class.methods);
        self.methods.extend(methods.filter(|method| shares_table || method.slot().is_none()).cloned());
        self.traits.is_encapsulated |= target.has_microsoft_classes();
        self.bases.push((base, offset));
    }

    /// Adds a method that debug info has placed, instead of the one that it overrides or hides.
    pub(crate) fn add(&mut self, method: Method) {
        let is_hidden = |old: &Method| {
            old.slot().is_none() && old.name == method.name && old.full_name() == method.full_name()
        };
        self.methods
            .retain(|old| !is_hidden(old) && old.slot().is_none_or(|slot| Some(slot) != method.slot()));
        self.methods.push(method);
    }

    /// Whether its objects have more than one virtual table.
    pub fn has_second_table(&self, target: Target) -> bool {
        let mut bases = self.bases.iter().filter_map(|(base, offset)| Some((base.class(target)?, *offset)));
        bases.any(|(base, offset)| base.slots() > 0 && (offset > 0 || base.has_second_table(target)))
    }

    /// How many slots its virtual table has.
    pub fn slots(&self) -> u32 {
        self.methods.iter().filter_map(Method::slot).max().map_or(0, |last| last.saturating_add(1))
    }

    /// The method in a slot.
    pub fn at_slot(&self, slot: u32) -> Option<&Method> {
        self.methods.iter().find(|method| method.slot() == Some(slot))
    }

    /// Whether it counts its references as COM does.
    pub fn is_counted(&self) -> bool {
        let has = |(slot, (name, params)): (u32, (&str, usize))| {
            let method = self.at_slot(slot).filter(|method| &*method.name == name);
            method.and_then(Method::signature).is_some_and(|signature| signature.params.len() == params)
        };
        (0..).zip(UNKNOWN_METHODS.into_iter().zip([3, 1, 1])).all(has)
    }

    /// Whether it is `IDispatch`, or extends that.
    pub fn is_dispatch(&self) -> bool {
        let has = |(slot, name): (u32, &str)| self.at_slot(slot).is_some_and(|method| &*method.name == name);
        self.is_counted() && [(5, "GetIDsOfNames"), (6, "Invoke")].into_iter().all(has)
    }

    /// Whether another of its methods has the name of `method`.
    pub fn is_overloaded(&self, method: &Method) -> bool {
        self.methods.iter().filter(|other| other.name == method.name).nth(1).is_some()
    }

    /// The class that a C struct is, if its first member points to a table of functions that take the struct.
    pub(super) fn of_c_table(record: &Record, first: &Field, target: Target) -> Option<Self> {
        let name = first.name.as_ref()?.to_ascii_lowercase();
        let table = first.ty.pointee().filter(|_| name.contains("vtbl") || name.contains("vtab"))?;
        let method = |field: Field| {
            let this = field.ty.signature()?.params.first()?.ty.pointee()?;
            let is_own = this.as_record().map_or(*this.kind() == Kind::Void, |other| **other == *record);
            let (slot, rest) = (field.offset / target.pointer_size(), field.offset % target.pointer_size());
            let dispatch = Dispatch::Virtual(u32::try_from(slot).ok().filter(|_| is_own && rest == 0)?);
            Some(Method { name: field.name?, dispatch, ty: Ok(field.ty.pointee()?.clone()), key: None })
        };
        let fields = table.as_record()?.body().ok()?.named_fields().ok()?;
        let methods: Vec<_> = fields.into_iter().filter_map(method).collect();
        (!methods.is_empty()).then(|| Self { methods, data_size: target.pointer_size(), ..Self::default() })
    }

    /// Whether this COM interface has all the methods of `base` in their slots, and more.
    ///
    /// In C, that is all that shows one interface to extend another.
    fn extends_table(&self, base: &Self, target: Target) -> bool {
        let is_same = |theirs: &Method| {
            let own = theirs.slot().and_then(|slot| self.at_slot(slot)).filter(|own| own.name == theirs.name);
            own.and_then(Method::signature).zip(theirs.signature()).is_some_and(|(own, theirs)| {
                let mut pairs = own.params.iter().zip(&theirs.params).skip(1);
                own.params.len() == theirs.params.len()
                    && pairs.all(|(a, b)| a.ty.is_compatible(&b.ty, target))
            })
        };
        self.slots() > base.slots() && base.is_counted() && base.methods.iter().all(is_same)
    }
}

impl Type {
    /// The class that it is.
    pub fn class(&self, target: Target) -> Option<Arc<Class>> {
        self.as_record()?.class(target)
    }

    /// Where `base` lies inside this class, if it derives from that.
    pub fn offset_of_base(&self, base: &Type, target: Target) -> Option<u64> {
        let own = self.class(target)?;
        let wanted = base.as_record()?.tag.as_ref();
        if own.is_counted() && wanted.is_some_and(|tag| &**tag == "IUnknown") {
            return Some(0);
        }
        if own.bases.is_empty() {
            // An interface that adds no method of its own cannot be told from its base by its table.
            return base
                .class(target)
                .filter(|base| base.slots() > 3 && own.extends_table(base, target))
                .map(|_| 0);
        }
        own.bases.iter().find_map(|(direct, offset)| match direct.is_compatible(base, target) {
            true => Some(*offset),
            false => Some(offset + direct.offset_of_base(base, target)?),
        })
    }
}
