//! Arguments that are given by the names of their parameters.

use smallvec::SmallVec;

use crate::suggest::did_you_mean;
use crate::types::Direction;
use crate::value::Function;
use crate::{Result, bail};

impl Function {
    /// The arguments in the order of the parameters.
    ///
    /// Underscores around a name do not count unless they tell two apart: system headers put them before every
    /// name, and a script needs one after a word that its language reserves.
    pub fn arrange<'a, V: Copy>(
        &self,
        positional: &[V],
        named: impl Iterator<Item = (&'a str, V)>,
    ) -> Result<SmallVec<[V; 8]>> {
        let inputs = self.signature().params.iter().filter(|param| param.direction != Direction::Out);
        let names = SmallVec::<[_; 8]>::from_iter(inputs.map(|param| param.name.as_deref().unwrap_or("")));
        let mut values = SmallVec::<[_; 8]>::from_iter(positional.iter().copied().map(Some));
        values.resize(values.len().max(names.len()), None);
        for (name, value) in named {
            let is_alike =
                |known: &&str| !known.is_empty() && known.trim_matches('_') == name.trim_matches('_');
            let exact = names.iter().position(|known| *known == name && !name.is_empty());
            let Some(index) = exact.or_else(|| names.iter().position(is_alike)) else {
                bail!(
                    Type,
                    "{} takes no argument '{name}'{}: {}",
                    self.label(),
                    did_you_mean(name, names.iter().copied()),
                    self.prototype()
                )
            };
            if values[index].replace(value).is_some() {
                bail!(Type, "{} got '{name}' twice", self.label());
            }
        }
        let required =
            names.len().saturating_sub(if self.plan().is_safecall { 0 } else { self.plan().omissible });
        while values.len() > required && values.last().is_some_and(Option::is_none) {
            values.pop();
        }
        match values.iter().position(Option::is_none).map(|index| index - self.uncounted()) {
            Some(index) => bail!(Type, "{} lacks argument {}: {}", self.label(), index + 1, self.prototype()),
            None => Ok(values.into_iter().flatten().collect()),
        }
    }
}
