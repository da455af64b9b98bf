//! Finds the first of many patterns that matches, without trying them all.

use std::cmp::Reverse;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use hashbrown::{HashMap, HashSet};

use super::Wildcard;

/// Fewer are quicker to try in turn.
const INDEXED_FROM: usize = 8;

/// Rules' places in order of precedence, each with a pattern for each of `N` texts.
#[derive(Debug, Default)]
pub(super) struct Patterns<const N: usize> {
    all: Vec<(usize, [Wildcard; N])>,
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

impl<const N: usize> Patterns<N> {
    pub fn push(&mut self, place: usize, patterns: [Wildcard; N]) {
        self.all.push((place, patterns));
    }

    /// Call it after the last `push`.
    pub fn build_index(&self) {
        if let Some(index) =
            (self.all.len() >= INDEXED_FROM).then(|| Index::of(&self.all)).flatten()
        {
            let _ = self.index.set(index);
        }
    }

    /// The place of the first rule that matches.
    pub fn first(&self, texts: [&[u8]; N]) -> Option<usize> {
        let matches = |number: &usize| {
            self.all[*number].1.iter().zip(texts).all(|(it, text)| it.matches(text))
        };
        let number = match self.index.get() {
            None => (0..self.all.len()).find(matches),
            Some(Index { literals, filed, bare }) => {
                // Most texts hold one literal, and so need no set.
                let (mut first, mut others) = (None, HashSet::new());
                let found = texts.into_iter().flat_map(|text| literals.find_overlapping_iter(text));
                let new = found.map(|it| it.pattern().as_usize()).filter(|&literal| match first {
                    None => first.replace(literal).is_none(),
                    Some(first) => first != literal && others.insert(literal),
                });
                new.filter_map(|literal| filed[literal].iter().copied().find(matches))
                    .chain(*bare)
                    .min()
            }
        };
        number.map(|number| self.all[number].0)
    }
}

impl Index {
    fn of<const N: usize>(all: &[(usize, [Wildcard; N])]) -> Option<Self> {
        let parts = |number: usize| {
            all[number]
                .1
                .iter()
                .flat_map(|it| it.as_str().split('*'))
                .filter(|part| !part.is_empty())
        };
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
            (0..60).for_each(|place| {
                patterns.push(place, [1..3, 2..7].map(|it| Wildcard::new(&text("abc*", it))))
            });
            let texts: Vec<_> = (0..50).map(|_| [text("abc", 0..3), text("abc", 0..8)]).collect();
            let firsts = || -> Vec<_> {
                texts.iter().map(|it| patterns.first(it.each_ref().map(String::as_bytes))).collect()
            };
            let tried = firsts();
            patterns.build_index();
            assert!(patterns.index.get().is_some());
            assert_eq!(firsts(), tried);
        }
    }
}
