//! Usage, reset, overrides and new policies.

use std::time::Duration;

use weir::{AdminError, BadOverride, Call, InvalidCall, ManualClock, OverrideTarget, Policy};

use super::{HOUR, Store, TWO_A_DAY, admits, admitted, on_each_store, target, used, user};
use crate::support::{eventually, policy, user_policy};

on_each_store!(
    usage_charges_nothing_and_reset_clears_one_key,
    an_override_changes_one_key_until_it_is_removed,
    an_override_ends_with_its_lifetime,
    an_override_names_one_of_several_limits,
    bad_input_is_refused_and_changes_nothing,
    a_new_policy_keeps_what_was_used,
);

async fn usage_charges_nothing_and_reset_clears_one_key(store: Store) {
    let limiter = store.limiter(TWO_A_DAY).await;
    assert!(admits(&limiter, "ann").await && admits(&limiter, "bob").await);
    for _ in 0..3 {
        let usage = limiter.usage(&user("ann")).await.unwrap();
        let limit = &usage.descriptors[0].limits[0];
        assert_eq!((usage.admitted, limit.limit, limit.used, limit.remaining), (true, 2, 1, 1));
    }
    assert!(!limiter.usage(&user("ann").cost(2)).await.unwrap().admitted);

    assert_eq!(limiter.reset(&user("ann")).await.unwrap().descriptors[0].limits[0].used, 0);
    assert_eq!(admitted(&limiter, "ann", 5).await, 2);
    assert_eq!(used(&limiter, "bob").await, 1);
}

async fn an_override_changes_one_key_until_it_is_removed(store: Store) {
    let limiter = store.limiter(TWO_A_DAY).await;
    let set = limiter.set_override(target("ann"), 4, None).await.unwrap();
    assert_eq!((&set.target, set.limit, set.expires_at), (&target("ann"), 4, None));
    assert_eq!(limiter.overrides(), [set]);
    assert!(limiter.usage(&user("ann")).await.unwrap().descriptors[0].limits[0].overridden);
    assert_eq!((admitted(&limiter, "ann", 9).await, admitted(&limiter, "bob", 9).await), (4, 2));

    limiter.set_override(target("eve"), 0, None).await.unwrap();
    assert!(!admits(&limiter, "eve").await);
    assert!(limiter.remove_override(&target("eve")).await.unwrap());
    assert!(!limiter.remove_override(&target("eve")).await.unwrap());
    assert!(admits(&limiter, "eve").await);
}

async fn an_override_ends_with_its_lifetime(store: Store) {
    let limiter = store.limiter(TWO_A_DAY).await;
    let kept = limiter.set_override(target("bob"), 0, Some(HOUR)).await.unwrap();
    limiter.set_override(target("ann"), 0, Some(Duration::from_secs(1))).await.unwrap();
    assert!(!admits(&limiter, "ann").await);
    eventually("the override ends", async || admits(&limiter, "ann").await).await;
    assert_eq!(limiter.overrides(), [kept]);
    assert!(!admits(&limiter, "bob").await);
}

#[tokio::test]
async fn a_lifetime_follows_the_limiters_clock() {
    let clock = ManualClock::at(HOUR);
    let builder = Store::Memory.builder(&user_policy(TWO_A_DAY)).clock(clock.clone());
    let limiter = builder.start().await.unwrap();
    let set = limiter.set_override(target("ann"), 0, Some(HOUR)).await.unwrap();
    assert_eq!(set.expires_at.unwrap().as_second(), 7_200);
    clock.advance(HOUR - Duration::from_micros(1));
    assert!(!admits(&limiter, "ann").await);
    clock.advance(Duration::from_micros(1));
    assert!(admits(&limiter, "ann").await);
    assert!(!limiter.remove_override(&target("ann")).await.unwrap());
}

async fn an_override_names_one_of_several_limits(store: Store) {
    let rules = "- {key: user, rate_limits: [{name: a, limit: 5, unit: year}, {name: b, limit: 6, unit: year}]}";
    let limiter = store.builder(&policy(rules)).start().await.unwrap();
    let unnamed = limiter.set_override(target("ann"), 1, None).await.unwrap_err();
    assert_eq!(unnamed.to_string(), "name one of the rule's limits: a, b");
    limiter.set_override(target("ann").named("b"), 1, None).await.unwrap();
    let usage = limiter.usage(&user("ann")).await.unwrap();
    assert_eq!(Vec::from_iter(usage.descriptors[0].limits.iter().map(|it| it.limit)), [5, 1]);
}

async fn bad_input_is_refused_and_changes_nothing(store: Store) {
    let limiter = store.limiter(TWO_A_DAY).await;
    for (target, limit, lifetime, expected) in [
        (OverrideTarget::new("other", [("user", "ann")]), 1, None, BadOverride::NoLimit),
        (OverrideTarget::new("test", [("team", "red")]), 1, None, BadOverride::NoLimit),
        (target("ann").named("daily"), 1, None, BadOverride::Unnamed),
        (target("a*"), 1, None, BadOverride::Pattern("user=a*".into())),
        (target(&"a".repeat(3_000)), 1, None, BadOverride::TooLong),
        (target("ann"), u64::MAX, None, BadOverride::TooLarge),
        (target("ann"), 1, Some(Duration::ZERO), BadOverride::Lifetime),
        (target("ann"), 1, Some(Duration::MAX), BadOverride::Lifetime),
    ] {
        let error = limiter.set_override(target, limit, lifetime).await.unwrap_err();
        assert!(matches!(&error, AdminError::Override(it) if *it == expected), "{error:?}");
    }
    assert_eq!(limiter.overrides(), []);

    for (call, expected) in
        [(Call::new("test"), InvalidCall::NoDescriptors), (Call::new(""), InvalidCall::EmptyDomain)]
    {
        assert_eq!(limiter.admit(&call).await.unwrap_err(), expected);
        for result in [limiter.usage(&call).await, limiter.reset(&call).await] {
            assert!(matches!(&result, Err(AdminError::Call(it)) if *it == expected), "{result:?}");
        }
    }
}

async fn a_new_policy_keeps_what_was_used(store: Store) {
    let limiter = store.limiter(TWO_A_DAY).await;
    assert_eq!(admitted(&limiter, "ann", 9).await, 2);
    let larger = user_policy(&TWO_A_DAY.replace("limit: 2", "limit: 5"));
    limiter.clone().set_policy(Policy::parse(&larger).unwrap());
    assert_eq!(admitted(&limiter, "ann", 9).await, 3);
}
