use std::borrow::Cow;

/// Which differences between values a rule disregards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Fold {
    pub case: bool,
    pub trailing_slash: bool,
}

impl Fold {
    pub const NONE: Self = Self { case: false, trailing_slash: false };

    /// The one spelling that stands for all those of `value`.
    pub fn apply(self, mut value: &[u8]) -> Cow<'_, [u8]> {
        while let (true, [rest @ .., b'/']) = (self.trailing_slash && value.len() > 1, value) {
            value = rest;
        }
        if !self.case || value.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
            return value.into();
        }
        let mut folded = Vec::with_capacity(value.len());
        for chunk in value.utf8_chunks() {
            // By way of the capitals, since `ς` and `σ` are one letter, and `ẞ`, `ß` and `ss` one sound.
            let capitals = chunk.valid().to_lowercase().to_uppercase();
            folded
                .extend(capitals.chars().flat_map(char::to_lowercase).collect::<String>().bytes());
            folded.extend(chunk.invalid());
        }
        folded.into()
    }

    /// A pattern keeps its slashes: `/api/*` must go on matching `/api/`.
    pub fn pattern(self, pattern: &str) -> String {
        let letters = Self { trailing_slash: false, ..self }.apply(pattern.as_bytes());
        String::from_utf8_lossy(&letters).into()
    }
}
