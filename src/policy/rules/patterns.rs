//! Finds the first of many patterns that matches, without trying them all.

use std::cmp::Reverse;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use hashbrown::{HashMap, HashSet};

use super::Wildcard;

/// Fewer are quicker to try in turn.
const INDEXED_FROM: usize = 8;

/// Patterns with their rules' places, in order of precedence.
#[derive(Debug, Default)]
pub(super) struct Patterns {
    all: Vec<(usize, Wildcard)>,
    index: OnceLock<Index>,
}

/// A pattern can only match a text that holds each of its literal parts, so it is filed under one.
#[derive(Debug)]
struct Index {
    literals: AhoCorasick,
    /// For each literal, places in `all`.
    filed: Vec<Vec<usize>>,
    /// The first pattern that is only stars.
    bare: Option<usize>,
}

impl Patterns {
    pub fn push(&mut self, place: usize, pattern: Wildcard) {
        self.all.push((place, pattern));
    }

    /// Call it after the last `push`.
    pub fn build_index(&self) {
        if let Some(index) =
            (self.all.len() >= INDEXED_FROM).then(|| Index::of(&self.all)).flatten()
        {
            let _ = self.index.set(index);
        }
    }

    pub fn first(&self, text: &[u8]) -> Option<(usize, &Wildcard)> {
        let matches = |number: &usize| self.all[*number].1.matches(text);
        let number = match self.index.get() {
            None => (0..self.all.len()).find(matches),
            Some(Index { literals, filed, bare }) => {
                // Most texts hold one literal, and so need no set.
                let (mut first, mut others) = (None, HashSet::new());
                let found = literals.find_overlapping_iter(text).map(|it| it.pattern().as_usize());
                let new = found.filter(|&literal| match first {
                    None => first.replace(literal).is_none(),
                    Some(first) => first != literal && others.insert(literal),
                });
                new.filter_map(|literal| filed[literal].iter().copied().find(matches))
                    .chain(*bare)
                    .min()
            }
        };
        number.map(|number| (self.all[number].0, &self.all[number].1))
    }
}

impl Index {
    fn of(all: &[(usize, Wildcard)]) -> Option<Self> {
        let parts =
            |number: usize| all[number].1.as_str().split('*').filter(|part| !part.is_empty());
        let mut uses = HashMap::<_, usize>::new();
        (0..all.len()).flat_map(parts).for_each(|part| *uses.entry(part).or_default() += 1);
        let (mut filed, mut bare) = (HashMap::<_, Vec<_>>::new(), None);
        for number in 0..all.len() {
            match parts(number).min_by_key(|part| (uses[part], Reverse(part.len()))) {
                Some(rarest) => filed.entry(rarest).or_default().push(number),
                None => bare = bare.or(Some(number)),
            }
        }
        let (literals, filed): (Vec<_>, _) = filed.into_iter().unzip();
        Some(Self { literals: AhoCorasick::new(literals).ok()?, filed, bare })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_finds_what_trying_each_pattern_does() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut text = |letters: &str, length| -> String {
            (0..random.usize(length))
                .filter_map(|_| random.choice(letters.bytes()))
                .map(char::from)
                .collect()
        };
        for _ in 0..200 {
            let mut patterns = Patterns::default();
            (0..20).for_each(|place| patterns.push(place, Wildcard::new(&text("abc*", 2..7))));
            let texts: Vec<_> = (0..50).map(|_| text("abc", 0..8)).collect();
            let firsts =
                || -> Vec<_> { texts.iter().map(|it| patterns.first(it.as_bytes())).collect() };
            let tried = firsts();
            patterns.build_index();
            assert!(patterns.index.get().is_some());
            assert_eq!(firsts(), tried);
        }
    }
}
