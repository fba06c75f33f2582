//! The identifiers of COM's classes and interfaces.

use std::fmt;

use super::Type;

/// A `GUID`, as its bytes lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guid(pub [u8; 16]);

impl Guid {
    /// That of `IUnknown`.
    pub const UNKNOWN: Self = Self::from_number(0x00000000_0000_0000_C000_000000000046);
    /// That of `IDispatch`.
    pub const DISPATCH: Self = Self::from_number(0x00020400_0000_0000_C000_000000000046);

    /// The one whose hexadecimal digits, as they are written, make `number`.
    pub const fn from_number(number: u128) -> Self {
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = number.to_be_bytes();
        Self([d, c, b, a, f, e, h, g, i, j, k, l, m, n, o, p])
    }

    /// Reads `00021401-0000-0000-C000-000000000046`, with or without braces.
    pub fn parse(text: &str) -> Option<Self> {
        let bare = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
        let digits = bare.replace('-', "");
        let is_grouped = bare.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
        let is_valid = is_grouped && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        u128::from_str_radix(&digits, 16).ok().filter(|_| is_valid).map(Self::from_number)
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Swapping the bytes is its own inverse.
        let written = Self::from_number(u128::from_be_bytes(self.0)).0;
        let digits = format!("{:032X}", u128::from_be_bytes(written));
        let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]);
        write!(f, "{{{}}}", groups.join("-"))
    }
}

impl Type {
    /// Whether it is a `GUID`, under any name.
    pub fn is_guid(&self) -> bool {
        let Some(body) = self.as_record().filter(|record| record.is_defined()).and_then(|it| it.body().ok())
        else {
            return false;
        };
        body.extent.size == 16
            && body.fields.iter().map(|field| field.offset).eq([0, 4, 6, 8])
            && body.fields[0].name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case("Data1"))
    }
}
