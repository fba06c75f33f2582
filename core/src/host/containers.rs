//! Making a script's own lists and maps.

use super::Values;
use crate::Result;

/// The part of a [`Host`](super::Host) that makes lists and maps. Each item is made when it is asked for, so that none waits on a stack.
pub trait Containers: Values {
    /// A list of what `make` gives for each position, from 0.
    fn new_list(self, count: usize, make: impl FnMut(usize) -> Result<Self::Owned>) -> Result<Self::Owned>;
    /// A map from each name to what `make` gives for the subject beside it.
    fn new_map<'n, T>(
        self,
        entries: impl IntoIterator<Item = (&'n str, T)>,
        make: impl FnMut(T) -> Result<Self::Owned>,
    ) -> Result<Self::Owned>;
}
