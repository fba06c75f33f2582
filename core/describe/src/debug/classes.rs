//! The bases and methods of C++ classes. A method may take its own class by value, so they are read after the members.

use std::sync::Arc;

use super::Translator;
use super::symbols::undecorate;
use super::unit::Entry;
use crate::types::{Body, Class, Dispatch, Kind, Method, Record, Traits, Type};

impl Translator {
    /// Gives `record` its class, unless it has no more than a C struct does.
    pub(super) fn read_class(&mut self, record: &Arc<Record>) {
        let Some((entry, body)) = self.types.classless.remove(record).zip(record.body().ok()) else { return };
        let traits = Traits { needs_code: self.types.non_trivial.contains(record), ..Traits::default() };
        let mut class = Class { traits, data_size: body.extent.size, ..Class::default() };
        for child in entry.children().filter(|child| child.tag() == gimli::DW_TAG_inheritance) {
            let Ok(base) = self.type_of(&child) else { continue };
            if let Some(inner) = base.as_record() {
                _ = self.nested(|translator| {
                    translator.read_class(inner);
                    Ok(())
                });
            }
            class.inherit(base, child.bit_position(0) / 8, self.target);
        }
        let mut has_destructor = false;
        for child in entry.children().filter(|child| child.tag() == gimli::DW_TAG_subprogram) {
            match child.name() {
                Some(name) if name.starts_with('~') => has_destructor |= child.is_virtual,
                name if name == entry.name().and_then(|class| class.split('<').next()) => {}
                _ => self.method(&child).into_iter().for_each(|method| class.add(method)),
            }
        }
        // Compilers give a destructor no slot, or a false one. It has the first that no other method has.
        if has_destructor && !class.methods.iter().any(Method::is_destructor) {
            let slot = (0..).find(|&slot| class.at_slot(slot).is_none()).unwrap_or_default();
            let own = Type::new(Kind::Record(record.clone()));
            class.methods.extend(Method::destructors(self.target, &own, slot));
        }
        if !class.bases.is_empty() || !class.methods.is_empty() {
            let body = Body { class: Some(Arc::new(class)), ..Body::clone(&body) };
            self.types.bodies.push(record.define(body));
        }
    }

    /// The method that `entry` declares, if it is virtual or exported.
    fn method(&mut self, entry: &Entry) -> Option<Method> {
        let (name, symbol) = (entry.name()?, entry.linkage_name().map(undecorate));
        entry
            .children()
            .find(|it| it.tag() == gimli::DW_TAG_formal_parameter)
            .filter(|this| this.is_implicit)?;
        let dispatch = match entry.is_virtual {
            true => Dispatch::Virtual(entry.slot?),
            false => Dispatch::Exported(symbol.filter(|it| self.symbols.export(it.0).is_some())?.0.into()),
        };
        let ty = self.method_type(entry, symbol.and_then(|it| it.1));
        let ty = ty.map_err(|error| error.at(format_args!("'{name}' in the {}", self.origin)));
        Some(Method { name: name.into(), dispatch, ty, key: Some("".into()) })
    }
}
