//! The choices in which other FFIs differ from callbridge. A front is a set of them.
//!
//! Each API has namespaces of its own, which hold its policy. A type that is given to another API is first
//! adopted by that API's namespace, so a conversion follows the API that was called, wherever the type was declared.

/// How script values are converted. The default is callbridge's own, which changes and loses nothing in silence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// A number that its type cannot hold wraps, becomes infinite, or counts as true.
    pub narrows_numbers: bool,
    /// Even so, an integer must fit the signed or the unsigned type of its width.
    pub checks_width: bool,
    /// A fraction is cut off, a boolean is a number, and a string may name an enumerator.
    pub coerces_numbers: bool,
    /// Boxed integers compute in 64 bits, wrap, and stay boxed.
    pub wraps_arithmetic: bool,
    /// A 64-bit value is boxed if a `double` cannot hold it. An `int64_t` always is, for code that compares boxes.
    pub boxes_wide_integers: bool,
    /// Text may hold a NUL.
    pub allows_inner_nul: bool,
    /// A string is just bytes: it is stored and cast with no copy, and cut to fit an array.
    pub strings_are_bytes: bool,
    /// Signs, function types and read-only memory do not count behind a pointer, and any opaque object is a pointer.
    pub loose_pointers: bool,
    /// A pointer to `const` needs a cast to become any other.
    pub keeps_const: bool,
    /// A `T &` stands for what it points to, once it is initialised.
    pub follows_references: bool,
    /// Two records differ even if their members do not.
    pub names_records: bool,
    /// Arrays and records are filled as `convert::lenient` says.
    pub lenient_initialisers: bool,
    /// A variadic call whose arguments do not suit its format is made all the same.
    pub ignores_bad_formats: bool,
    /// After `...`, a script's number is a `double`, and a box goes by value.
    pub variadic_doubles: bool,
    /// On Windows x86, a stdcall function need not be declared so.
    pub forgives_stdcall: bool,
    /// A script function that is passed to C lives until its callback is freed.
    pub anchors_functions: bool,
    /// A finalizer is given to the very pointer, so two reads of one pointer must not give the same object.
    pub finalizes_in_place: bool,
}
