//! The numbers that stand for an operation's choices, in Rust and in Lua alike.

macro_rules! opcodes {
    ($($name:ident = $number:literal,)+) => {
        $(pub(super) const $name: u8 = $number;)+
        const NAMED: &[(&str, &str)] = &[$((stringify!($name), stringify!($number))),+];
    };
}

// scripts/test reads these lines too.
opcodes! {
    KIND_LEDGER = 1,
    KIND_LEASES = 2,
    KIND_METER = 3,

    ACTION_CHARGE = 1,
    ACTION_REFUND = 2,
    ACTION_CLEAR = 3,
    ACTION_RELEASE = 4,
    ACTION_LOOK = 5,

    VOTE_REFUSE = 1,
    VOTE_QUOTA = 2,
    VOTE_ABSTAIN = 3,

    WHEN_REFUSED_FREE = 1,
    WHEN_REFUSED_IF_OVER = 2,
    WHEN_REFUSED_ALWAYS = 3,

    EXPIRY_AFTER = 1,
    EXPIRY_WITH_OPEN_ENTRY = 2,
    EXPIRY_ALIGNED = 3,
    EXPIRY_CALENDAR = 4,
}

/// Puts each opcode's number in place of its name. Redis's Lua has no constants, and a `local` that
/// a function uses costs an allocation on every run of the script.
pub(super) fn substitute(lua: &str) -> String {
    let ends_word = |it: char| !it.is_ascii_alphanumeric() && it != '_';
    let parts = lua.split_inclusive(ends_word).flat_map(|piece| {
        let (word, rest) = piece.split_at(piece.trim_end_matches(ends_word).len());
        let opcode = NAMED.iter().find(|(name, _)| *name == word);
        [opcode.map_or(word, |(_, number)| number), rest]
    });
    parts.collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_whole_names_are_replaced() {
        let lua = "f(ACTION_LOOK, MY_VOTE_QUOTA, VOTE_QUOTAS) -- ×\nreturn KIND_METER";
        assert_eq!(super::substitute(lua), "f(5, MY_VOTE_QUOTA, VOTE_QUOTAS) -- ×\nreturn 3");
    }
}
