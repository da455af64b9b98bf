/// A place in a source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Span {
    pub source: u32,
    /// Byte offsets.
    pub start: u32,
    pub end: u32,
    /// Counted from 1; 0 in a place that has no text.
    pub line: u32,
    pub column: u32,
}
