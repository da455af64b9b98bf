use memchr::memmem;

/// A text in which `*` stands for any run of bytes. Nothing else is special.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Wildcard(Box<str>);

impl Wildcard {
    pub fn new(pattern: &str) -> Self {
        Self(pattern.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        let mut parts = self.0.as_bytes().split(|byte| *byte == b'*');
        let Some(rest) = parts.next().and_then(|first| text.strip_prefix(first)) else {
            return false;
        };
        let Some(last) = parts.next_back() else {
            return rest.is_empty();
        };
        // Taking each part at its first occurrence leaves the most room for the others.
        let after =
            |rest: &'_ [u8], part: &[u8]| memmem::find(rest, part).map(|at| at + part.len());
        rest.strip_suffix(last)
            .and_then(|middle| parts.try_fold(middle, |rest, part| rest.get(after(rest, part)?..)))
            .is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literal_parts_keep_their_order_and_never_overlap() {
        for (pattern, text, expected) in [
            ("*", "", true),
            ("a", "ab", false),
            ("a*a", "a", false),
            ("a*a", "aa", true),
            ("*ab*ba*", "aba", false),
            ("*ab*ba*", "abba", true),
            ("a**b", "ab", true),
            ("a*b*c", "acb", false),
        ] {
            assert_eq!(
                Wildcard::new(pattern).matches(text.as_bytes()),
                expected,
                "{pattern} {text}"
            );
        }
    }
}
