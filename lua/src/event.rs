//! The metamethods that a metatype may have.

macro_rules! events {
    ($($event:ident $name:literal)+) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Event { $($event),+ }

        /// In the order of [`Event`].
        pub const NAMES: &[&str] = &[$($name),+];
    };
}

events! {
    Index "__index" Assign "__newindex" Call "__call" New "__new" Finalize "__gc" Close "__close"
    Length "__len" Pairs "__pairs" IntegerPairs "__ipairs" Show "__tostring" Concatenate "__concat"
    Equal "__eq" Less "__lt" LessOrEqual "__le"
    Add "__add" Subtract "__sub" Multiply "__mul" Divide "__div" FloorDivide "__idiv" Modulo "__mod" Power "__pow"
    Negate "__unm" And "__band" Or "__bor" Xor "__bxor" Not "__bnot" ShiftLeft "__shl" ShiftRight "__shr"
}

impl Event {
    pub const fn name(self) -> &'static str {
        NAMES[self as usize]
    }
}
