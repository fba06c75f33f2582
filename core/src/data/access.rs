//! Reading and writing fields, elements and slices.

use crate::convert::{self, aggregate, bit_field, pointer};
use crate::host::{Fact, Host};
use crate::memory::Data;
use crate::process::Place;
use crate::shape::{Form, Member, Shape, TypeRef};
use crate::value::{Object, Resource, Role, UNKNOWN_LENGTH};
use crate::{Error, Result, bail, error};

impl<H: Host> Data<'_, H> {
    /// Reads a field of a record, or of the record that a pointer points to. The contents of a box
    /// or a variable are its `value`.
    #[inline(always)]
    pub fn field(self, name: &[u8]) -> Result<H::Owned> {
        match self.find(name) {
            Some(member) => self.read_member(member),
            None if self.is_box_value(name) => self.read(0, self.target()),
            None => self.other_field(name),
        }
    }

    /// Writes what [`Data::field`] reads.
    #[inline(always)]
    pub fn set_field(self, name: &[u8], value: H::Value) -> Result<()> {
        match self.find(name) {
            Some(member) => self.set_member(member, value),
            None if self.is_box_value(name) => self.set_contents(value),
            None => self.set_other_field(name, value),
        }
    }

    /// Whether it is a box, and `name` asks for what that holds.
    #[inline(always)]
    pub fn is_box_value(&self, name: &[u8]) -> bool {
        self.role == Role::Single && self.target().form != Form::Record && name == b"value"
    }

    /// The `value` of a box or a variable.
    #[inline(always)]
    pub fn contents(self) -> Result<H::Owned> {
        let shape = self.target();
        match self.role {
            Role::Array => Ok(self.host.own(self.value)),
            Role::Single if shape.form == Form::Record => {
                self.check_access(0, shape.size()?).map(|_| self.host.own(self.value))
            }
            _ => self.read(0, shape),
        }
    }

    /// Writes what [`Data::contents`] reads.
    #[inline(always)]
    pub fn set_contents(self, value: H::Value) -> Result<()> {
        let written = match self.role {
            Role::Array => self.write_array(0, self.ty(), value),
            _ => self.write(0, self.target(), value),
        };
        written.map_err(|error| self.at_field(error, b"value"))
    }

    /// Writes a member that [`Data::find`] gave.
    #[inline(always)]
    pub fn set_member(self, member: &Member, value: H::Value) -> Result<()> {
        let shape = member.shape();
        let place = self.glance(member.offset.cast_signed(), shape.number_size.into());
        match place.filter(|_| member.bits.is_none() && !shape.is_const && !self.is_read_only()) {
            Some(place) if convert::store_plain(self.host, shape, place, value) => Ok(()),
            _ => self.set_other_member(member, value),
        }
    }

    #[inline(never)]
    fn set_other_member(self, member: &Member, value: H::Value) -> Result<()> {
        self.write_member(member, value).map_err(|error| self.at_field(error, member.name.as_bytes()))
    }

    /// The member called `name`, if this is a record or points to one that has it.
    #[inline(always)]
    pub fn find(&self, name: &[u8]) -> Option<&Member> {
        let record = self.target();
        if record.form == Form::Record && self.role != Role::Array {
            record.fields().ok()?.get(name)
        } else {
            None
        }
    }

    /// Reads a member that [`Data::find`] gave.
    #[inline(always)]
    pub fn read_member(self, member: &Member) -> Result<H::Owned> {
        let shape = member.shape();
        if member.bits.is_some() || shape.form == Form::Array {
            return self.read_unusual_member(member);
        }
        self.read(member.offset.cast_signed(), shape)
    }

    #[inline(never)]
    fn read_unusual_member(self, member: &Member) -> Result<H::Owned> {
        match member.bits {
            Some(bits)
                if let Some(place) = self.glance(member.offset.cast_signed(), bit_field::span(bits)) =>
            {
                bit_field::load(self.host, member.shape(), bits, place)
            }
            Some(bits) => {
                let access = self.access(member.offset.cast_signed(), bit_field::span(bits))?;
                bit_field::load(self.host, member.shape(), bits, *access.site())
            }
            None => self.array_member(member)?.publish_view(self.host, self.owner()),
        }
    }

    #[inline(always)]
    pub(super) fn array_member(self, member: &Member) -> Result<Object> {
        let shape = member.shape();
        let size = if member.is_flexible() { 0 } else { shape.size()? };
        let address = self.checked_address(member.offset.cast_signed(), size)?;
        let mut array = self.part(shape.into(), address);
        if !member.is_tail && array.length != 0 {
            return Ok(array);
        }
        let room =
            self.region().filter(|region| region.is_bounded()).and_then(|region| region.room_from(address));
        // LuaJIT's programs mark a place in any record with an array of no elements.
        let is_marker = array.length == 0 && shape.policy().lenient_initialisers;
        if member.is_flexible() || is_marker {
            let fitting = room.and_then(|room| room.checked_div(shape.inner().size().ok()?));
            array.length = Some(self.length)
                .filter(|&n| n != UNKNOWN_LENGTH && member.is_flexible())
                .or(fitting)
                .unwrap_or(UNKNOWN_LENGTH);
        }
        array.open_ended =
            member.is_tail && array.length == 1 && (self.role == Role::Pointer || room.is_none());
        Ok(array)
    }

    #[inline(always)]
    fn write_member(self, member: &Member, value: H::Value) -> Result<()> {
        if member.bits.is_some()
            || (member.is_tail && member.shape().length().is_none_or(|length| length <= 1))
        {
            return self.write_unusual_member(member, value);
        }
        self.write(member.offset.cast_signed(), member.shape(), value)
    }

    #[inline(never)]
    fn write_unusual_member(self, member: &Member, value: H::Value) -> Result<()> {
        let (shape, offset) = (member.shape(), member.offset.cast_signed());
        check_assignable(shape)?;
        if let Some(bits) = member.bits {
            let access = self.write_access(offset, bit_field::span(bits))?;
            return bit_field::store(self.host, shape, bits, *access.site(), value);
        }
        let array = self.array_member(member)?;
        if let Some(text) =
            self.host.text(value).filter(|_| shape.policy().strings_are_bytes && shape.inner().is_raw())
        {
            let size =
                array.length().filter(|_| !array.open_ended).unwrap_or(usize::MAX).min(text.bytes.len() + 1);
            convert::lenient::write_string(*self.write_access(offset, size)?.site(), size, text.bytes);
            return Ok(());
        }
        let length = match array.length() {
            Some(length) => length,
            None => aggregate::length_for(self.host, shape.inner(), value)?.0,
        };
        self.write_array(offset, TypeRef { shape, length: Some(length) }, value)
    }

    /// The part of a complex number, the `value` of a box, or a field that a macro names.
    #[inline(never)]
    fn other_field(self, name: &[u8]) -> Result<H::Owned> {
        if let Some(method) = self.method(name) {
            return self.host.new_method(self.value, method);
        }
        match self.locate(name)? {
            Located::Automation => self.automation_value(),
            Located::Whole => self.contents(),
            Located::Half(offset, shape) => self.read(offset, shape),
            Located::Member(member) => self.read_member(&member),
        }
    }

    #[inline(never)]
    fn set_other_field(self, name: &[u8], value: H::Value) -> Result<()> {
        let written = match self.locate(name)? {
            Located::Whole => return self.set_contents(value),
            Located::Automation => self.set_automation_value(value),
            Located::Half(offset, shape) => self.write(offset, shape, value),
            Located::Member(member) => self.write_member(&member, value),
        };
        written.map_err(|error| self.at_field(error, name))
    }

    #[inline]
    fn locate(&self, name: &[u8]) -> Result<Located<'_>> {
        let target = self.target();
        let is_variable = || {
            self.region()
                .is_some_and(|region| matches!(region.resource, Resource::Variable | Resource::ThreadLocal))
        };
        if name == b"value" && (!(self.role == Role::Array || target.form == Form::Record) || is_variable()) {
            return Ok(Located::Whole);
        }
        match (target.form, name) {
            _ if self.role == Role::Array => {}
            (Form::Record, b"value") if target.ty().takes_script_values() => return Ok(Located::Automation),
            (Form::Record, _) => return target.member(name).map(Located::Member),
            (Form::Complex, b"re" | b"real") => return Ok(Located::Half(0, convert::half_of(target))),
            (Form::Complex, b"im" | b"imag") => {
                return Ok(Located::Half(target.size()?.cast_signed() / 2, convert::half_of(target)));
            }
            _ => {}
        }
        let hint = match self.role {
            Role::Array if target.text_unit().is_some() => "; string() gives its text",
            Role::Array => "; index it first",
            _ => "; its contents are 'value'",
        };
        bail!(Field, "'{}' has no field '{}'{hint}", self.ty(), String::from_utf8_lossy(name))
    }

    #[cold]
    fn at_field(self, error: Error, name: &[u8]) -> Error {
        let shape = self.find(name).map_or(self.target(), Member::shape);
        error.at(format_args!("field '{}' ({shape}) of {}", String::from_utf8_lossy(name), self.ty()))
    }

    /// The number in a box.
    pub fn number(self) -> Result<H::Owned> {
        if !self.shape().form.is_arithmetic() {
            bail!(Type, "'{}' is not a number; address() gives its address", self.ty());
        }
        self.index(0)
    }

    /// Whether it counts as true. All data does, but a box that holds zero or NULL.
    #[inline(always)]
    pub fn is_true(self) -> Result<bool> {
        if matches!(self.role, Role::Pointer | Role::Array) { Ok(true) } else { self.holds_truth() }
    }

    #[inline(never)]
    fn holds_truth(self) -> Result<bool> {
        let shape = self.shape();
        if shape.form.is_pointer() {
            return Ok(self.access(0, shape.size()?)?.site().read_address() != 0);
        }
        Ok(match convert::number(&self.host, self.value)? {
            Fact::Bool(value) => value,
            Fact::Int(integer) => integer.bits() != 0,
            Fact::Float(float) => float != 0.0,
            Fact::Complex(real, imaginary) => real != 0.0 || imaginary != 0.0,
            _ => true,
        })
    }

    /// Reads an element, from 0.
    #[inline(always)]
    pub fn index(self, index: i64) -> Result<H::Owned> {
        match self.glance_at(index) {
            Some(place) => convert::load(self.host, self.target(), place.into()),
            None => self.other_element(index),
        }
    }

    #[inline(never)]
    fn other_element(self, index: i64) -> Result<H::Owned> {
        self.read(self.offset_of(index)?, self.target())
    }

    /// An element that is a number, and plainly lies inside. A pointer's length is the greatest.
    #[inline(always)]
    fn glance_at(&self, index: i64) -> Option<Place<'_>> {
        let (index, size) = (i32::try_from(index).ok()?, self.target().number_size);
        let is_inside =
            matches!(self.role, Role::Pointer | Role::Array) && index >= 0 && (index as usize) < self.length;
        self.glance((index as isize).checked_mul(size.into()).filter(|_| is_inside)?, size.into())
    }

    /// Writes an element.
    #[inline(always)]
    pub fn set_index(self, index: i64, value: H::Value) -> Result<()> {
        match self.glance_at(index).filter(|_| !self.is_read_only() && !self.target().is_const) {
            Some(place) if convert::store_plain(self.host, self.target(), place, value) => Ok(()),
            _ => self.set_other_element(index, value),
        }
    }

    #[inline(never)]
    fn set_other_element(self, index: i64, value: H::Value) -> Result<()> {
        let written = self.write(self.offset_of(index)?, self.target(), value);
        written.map_err(|error| error.at(format_args!("element [{index}] of {}", self.ty())))
    }

    /// The integer that a script value gives as an index or a count.
    #[inline(always)]
    pub fn position(self, value: H::Value) -> Result<i64> {
        match self.host.int(value) {
            Some(index) => Ok(index),
            None => convert::index(self.host, value),
        }
    }

    #[inline(always)]
    fn offset_of(self, index: i64) -> Result<isize> {
        let inside = match self.role {
            Role::Pointer => true,
            Role::Array => index.cast_unsigned() < self.length as u64 || (self.open_ended && index > 0),
            Role::Single | Role::Number => index == 0,
        };
        let size = self.target().size()?.cast_signed();
        let offset = isize::try_from(index).ok().and_then(|index| index.checked_mul(size));
        offset.filter(|_| inside).ok_or_else(|| self.bad_index(index))
    }

    #[cold]
    fn bad_index(self, index: i64) -> Error {
        error!(Index, "index {index} is out of bounds for '{}'", self.ty())
    }

    /// An array that shows the elements from `start` up to `end`, with no copy.
    pub fn slice(self, start: i64, end: Option<i64>) -> Result<H::Owned> {
        let (offset, ty) = self.span(start, end)?;
        self.part(ty, self.checked_address(offset, ty.footprint()?.size)?).publish(self.host, self.owner())
    }

    /// Replaces the elements from `start` up to `end` with as many others.
    pub fn set_slice(self, start: i64, end: Option<i64>, value: H::Value) -> Result<()> {
        let (offset, ty) = self.span(start, end)?;
        let given = aggregate::count_items(self.host, self.target(), value)?;
        if Some(given) != ty.length {
            bail!(Value, "a slice of type '{ty}' cannot take {given} items");
        }
        self.write_array(offset, ty, value).map_err(|error| error.at(format_args!("slice of {}", self.ty())))
    }

    #[inline(always)]
    fn span(&self, start: i64, end: Option<i64>) -> Result<(isize, TypeRef<'_>)> {
        let limit = self.length().filter(|_| !self.open_ended).map(|length| length as i64);
        let Some(end) = end.or(self.length().map(|length| length as i64)) else {
            bail!(Value, "a slice of '{}' needs an end", self.ty())
        };
        let element = self.target();
        let size = element.size()?.cast_signed();
        let offset = isize::try_from(start).ok().and_then(|start| start.checked_mul(size));
        let length = end.checked_sub(start).and_then(|length| usize::try_from(length).ok());
        let inside = (start >= 0 || self.role == Role::Pointer) && limit.is_none_or(|limit| end <= limit);
        let (Some(offset), Some(length), true) = (offset, length, inside) else {
            bail!(Index, "slice {start}:{end} is out of bounds for '{}'", self.ty())
        };
        Ok((offset, TypeRef { shape: element.array(), length: Some(length) }))
    }

    /// The address for a view of the `size` bytes that lie `offset` bytes from the object's own.
    #[inline(always)]
    pub(super) fn checked_address(self, offset: isize, size: usize) -> Result<usize> {
        self.check_access(offset, size).map(|_| self.address.wrapping_add_signed(offset))
    }

    /// A record or array that lies inside this object.
    #[inline(always)]
    fn part(self, ty: TypeRef<'_>, address: usize) -> Object {
        let part = Object::at(ty, address);
        Object { is_const: part.is_const || self.is_const, ..part }
    }

    #[inline(always)]
    fn read(self, offset: isize, shape: &Shape) -> Result<H::Owned> {
        match self.glance(offset, shape.number_size.into()) {
            Some(place) => convert::load(self.host, shape, place.into()),
            None if shape.form.is_aggregate() => self.view(shape, offset),
            None => self.read_scalar(offset, shape),
        }
    }

    #[inline(never)]
    fn read_scalar(self, offset: isize, shape: &Shape) -> Result<H::Owned> {
        let access = self.access(offset, shape.size()?)?;
        match shape.form {
            Form::Pointer => pointer::load(self.host, shape, access.site()),
            _ => convert::load(self.host, shape, access.site()),
        }
    }

    #[inline(never)]
    fn view(self, shape: &Shape, offset: isize) -> Result<H::Owned> {
        self.part(shape.into(), self.checked_address(offset, shape.size()?)?)
            .publish_view(self.host, self.owner())
    }

    #[inline(always)]
    fn write(self, offset: isize, shape: &Shape, value: H::Value) -> Result<()> {
        check_assignable(shape)?;
        let (host, footprint) = (self.host, shape.footprint()?);
        let access = self.write_access(offset, footprint.size)?;
        match shape.form {
            Form::Pointer if !shape.is_reference => pointer::store(host, shape, access.site(), value),
            Form::Record
                if !footprint.has_pointers && aggregate::copy_plainly(host, shape, *access.site(), value) =>
            {
                Ok(())
            }
            Form::Array
                if let Some(outcome) = aggregate::replace_text(host, shape.into(), *access.site(), value) =>
            {
                outcome
            }
            _ => convert::store(host, shape, access.site(), value),
        }
    }

    fn write_array(self, offset: isize, ty: TypeRef<'_>, value: H::Value) -> Result<()> {
        aggregate::replace(self.host, ty, self.write_access(offset, ty.footprint()?.size)?.site(), value)
    }
}

enum Located<'a> {
    Whole,
    /// What a `GUID`, a `VARIANT` or a `SAFEARRAY` stands for.
    Automation,
    Half(isize, &'a Shape),
    Member(Member),
}

#[inline(always)]
fn check_assignable(shape: &Shape) -> Result<()> {
    if shape.is_const { Err(error!(Type, "cannot assign to it: it is const")) } else { Ok(()) }
}
