//! References into a namespace, held by something that keeps that namespace alive or is part of it.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use super::{Namespace, Shape};

/// A reference to a namespace, or to one of its shapes or plans, whose holder sees to it that the namespace lives.
pub(crate) struct Kept<T>(NonNull<T>);

// SAFETY: it stands for `&T`.
unsafe impl<T: Sync> Send for Kept<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Kept<T> {}

impl<T> Clone for Kept<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Kept<T> {}

impl<T> Kept<T> {
    #[inline(always)]
    pub fn new(target: &T) -> Self {
        Self(target.into())
    }

    /// Where it lies, or once lay.
    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.addr().get()
    }

    #[inline(always)]
    pub fn get(&self) -> &T {
        // SAFETY: the holder keeps the namespace alive, which neither moves nor drops what it owns.
        unsafe { self.0.as_ref() }
    }
}

impl Namespace {
    /// One of its own shapes, or of its root's, for as long as it lives itself.
    #[inline(always)]
    pub(super) fn own(&self, shape: Kept<Shape>) -> &Shape {
        assert!([self, self.root()].iter().any(|&owner| std::ptr::eq(shape.get().namespace(), owner)));
        // SAFETY: a namespace neither moves nor drops a shape.
        unsafe { shape.0.as_ref() }
    }
}
