//! Every way in which a run may fall short without failing. A check names one only for the cause
//! that is given here, and the default seeds must show each, so none outlasts its mend.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Known {
    /// A call was refused without the store, which was late and charged it all the same.
    RefusedCallStaysCharged,
    /// The store charged a call whose caller left before the answer.
    AbandonedCallStaysCharged,
    /// A lease was granted from memory and released through another replica, all before the store,
    /// which was late, granted it too. It stays until it expires.
    ReleaseOvertakesGrant,
    /// Arrears were still unsent when the replica dropped old ones, as it does every 5 s. The key
    /// gets a second allowance.
    ArrearsForgotten,
    /// The reply to an earlier call replaced the local count, to which arrears are capped.
    ArrearsOverwritten,
    /// An override ended early, because it had expired by another replica's clock.
    OverrideDeletedByFastClock,
    /// The store restarted close to an edit, a cut or a replica's restart, and the overrides came
    /// back in part, out of date or not at all.
    OverridesNotRestored,
}

impl Known {
    pub const ALL: &[Self] = &[
        Self::RefusedCallStaysCharged,
        Self::AbandonedCallStaysCharged,
        Self::ReleaseOvertakesGrant,
        Self::ArrearsForgotten,
        Self::ArrearsOverwritten,
        Self::OverrideDeletedByFastClock,
        Self::OverridesNotRestored,
    ];
}
