//! `SAFEARRAY`s of one dimension, to and from script values.

use super::system::System;
use super::variant::{DEEPEST, NUMBERS, kind_of, vt};
use crate::convert::{check_buffer, check_contiguous, pointer};
use crate::host::{Fact, Host, mismatch};
use crate::memory::{self, Data};
use crate::process::descend;
use crate::shape::{Chore, Shape};
use crate::value::{Object, Role};
use crate::{Result, bail};

/// What a `SAFEARRAY` says of itself.
struct Descriptor {
    dimensions: u16,
    item_size: usize,
    items: usize,
    count: usize,
}

impl<H: Host> System<'_, H> {
    fn descriptor(self, array: usize) -> Result<Descriptor> {
        // Two `USHORT`s and two `ULONG`s come before the pointer to the items, and the bounds after it.
        let at = 12_usize.next_multiple_of(self.word());
        self.read(array, at + self.word() + size_of::<u32>(), |place| Descriptor {
            dimensions: place.read(),
            item_size: place.at(4).read::<u32>() as usize,
            items: place.at(at).read_address(),
            count: place.at(at + self.word()).read::<u32>() as usize,
        })
    }

    /// A new array for `value`, with the kind of its items. A list makes one of `VARIANT`s, and memory one of its own type.
    pub(super) fn new_array(self, value: H::Value) -> Result<(u16, usize)> {
        let (host, _level) = (self.host, descend("VARIANTs", DEEPEST)?);
        let of_bytes = |kind, size: usize, bytes: &[u8]| {
            self.filled(kind, bytes.len() / size, |array| self.write(array.items, bytes))
        };
        match host.inspect(value)? {
            Fact::Sequence(count) => self.filled(vt::VARIANT, count, |array| {
                host.each_item(value, |index, item| match index < count {
                    true => self
                        .store(array.items + index * array.item_size, item)
                        .map_err(|it| it.inside(format_args!("[{index}]"))),
                    false => bail!(Value, "the list had {count} items, and changed while it was converted"),
                })
            }),
            Fact::Text(text) => of_bytes(vt::UI1, 1, text.bytes),
            Fact::Buffer => {
                let (buffer, _view) = host.buffer(value)?;
                check_contiguous(&buffer)?;
                // Bytes of either sign are data, which Automation has as unsigned.
                let numbers =
                    NUMBERS.iter().skip(1).filter_map(|number| Some((number.0, self.number(number.0)?)));
                let fits = |(_, shape): &(u16, &Shape)| {
                    shape.known_size() == buffer.item.size && check_buffer(&buffer, shape).is_ok()
                };
                let Some((kind, shape)) = { numbers }.find(fits) else {
                    bail!(Type, "a SAFEARRAY cannot hold this buffer's items")
                };
                of_bytes(kind, shape.size()?, buffer.place.bytes(buffer.place.size()))
            }
            Fact::Object(object) if object.role() == Role::Array => {
                let (data, element, count) =
                    (Data::new(host, value, object), object.target(), object.count()?);
                let (size, access) = (element.size()?, data.access(0, object.size()?)?);
                match kind_of(element) {
                    Some(kind) => of_bytes(kind, size, access.site().bytes(count * size)),
                    None if element.form.is_pointer() && element.inner().text_unit().is_some() => self
                        .filled(vt::BSTR, count, |array| {
                            (0..count).try_for_each(|index| {
                                host.scoped(|| {
                                    self.put_text(
                                        array,
                                        index,
                                        element,
                                        access.site().at(index * size).read_address(),
                                    )
                                })
                            })
                        }),
                    None => bail!(Type, "a SAFEARRAY cannot be made of '{element}'; pass a list"),
                }
            }
            _ => Err(mismatch(host, "a list, an array or a buffer", value)),
        }
    }

    /// Makes an item of `array` a copy of the text that a pointer of type `shape` has at `address`.
    fn put_text(self, array: &Descriptor, index: usize, shape: &Shape, address: usize) -> Result<()> {
        let text = (address != 0).then(|| pointer::read_text(self.host, shape, address, None)).transpose()?;
        let bstr = text.map_or(Ok(0), |text| self.new_bstr(self.host.borrow(&text)))?;
        self.write(array.items + index * self.word(), &(bstr as u64).to_le_bytes()[..self.word()])
    }

    fn filled(
        self,
        kind: u16,
        count: usize,
        fill: impl FnOnce(&Descriptor) -> Result<()>,
    ) -> Result<(u16, usize)> {
        let fits = i32::try_from(count).is_ok();
        let array = if fits { self.call("SafeArrayCreateVector", &[kind.into(), 0, count])? } else { 0 };
        if array == 0 {
            bail!(Memory, "cannot allocate a SAFEARRAY of {count} items");
        }
        match self.descriptor(array).and_then(|descriptor| if count > 0 { fill(&descriptor) } else { Ok(()) })
        {
            Ok(()) => Ok((kind, array)),
            Err(error) => self.call("SafeArrayDestroy", &[array]).and(Err(error)),
        }
    }

    /// A pointer of type `shape` that destroys `array` at its end.
    pub(super) fn guarded_array(self, shape: &Shape, array: usize) -> Result<H::Owned> {
        let (host, pointer) = (self.host, Object::pointer(shape, array));
        let subject = pointer.publish(host, None)?;
        let subject = Data::of(&host, host.borrow(&subject))?;
        memory::with_destructor(pointer, subject, host.borrow(&Chore::Clear.bind(host, subject.value)?))
    }

    /// The items of `array` as a list, or as bytes if that is what they are. `None` if no script value is like it.
    pub(super) fn load_array(self, array: usize, kind: Option<u16>) -> Result<Option<H::Owned>> {
        let host = self.host;
        if array == 0 {
            return Ok(Some(host.null()));
        }
        let Descriptor { dimensions, item_size, items, count } = self.descriptor(array)?;
        let kind = kind.map_or_else(|| self.kind_of_array(array), Ok)?;
        let is_known = self.number(kind).is_some()
            || [vt::BSTR, vt::DISPATCH, vt::BOOL, vt::VARIANT, vt::UNKNOWN].contains(&kind);
        let item = |index: usize| {
            Ok(self.load_item(kind, items + index * item_size)?.unwrap_or_else(|| host.null()))
        };
        match kind {
            _ if dimensions != 1 || !is_known => Ok(None),
            vt::UI1 if count == 0 => host.new_bytes(&[]).map(Some),
            vt::UI1 => self.read(items, count, |place| host.new_bytes(place.bytes(count)))?.map(Some),
            _ => host.new_list(count, item).map(Some),
        }
    }

    fn kind_of_array(self, array: usize) -> Result<u16> {
        let cell = self.block(&[], size_of::<u16>())?;
        // It stays `VT_EMPTY` if the array does not say.
        self.call("SafeArrayGetVartype", &[array, cell.object().address()])?;
        Ok(cell.site(self.host).read())
    }

    /// The script's value for an array that C gave as a pointer of type `shape`: its items, or else the array itself.
    pub(super) fn take_array(self, shape: &Shape, array: usize) -> Result<H::Owned> {
        match self.load_array(array, None).transpose() {
            None => self.guarded_array(shape, array),
            Some(items) => self.call("SafeArrayDestroy", &[array]).and(items),
        }
    }
}
