//! What the public types are, and how they fail to be built.

use std::cell::Cell;
use std::error::Error;
use std::fmt::Debug;
use std::panic::{self, RefUnwindSafe, UnwindSafe, catch_unwind};
use std::rc::Rc;

use ratesluice::*;

use crate::gate::on;
use crate::support::policy;

/// Fails to compile unless each type meets the bounds.
macro_rules! assert_impl {
    ($($type:ty),+ => $($bounds:tt)+) => {
        const _: () = {
            const fn meets<T: $($bounds)+>() {}
            $(meets::<$type>();)+
        };
    };
}

assert_impl!(Rate, Policy, Algorithm, Denied, Reason => Copy + Eq + Send + Sync + Debug);
assert_impl!(PolicyError, Denied => Error + Clone + Eq + Send + Sync + 'static);
assert_impl!(Limiter, Keyed<str>, ShardedBucket, Clock, ManualClock => Clone + Send + Sync + Debug + 'static);
assert_impl!(LimiterBuilder, KeyedBuilder<str>, ShardedBucketBuilder, Status => Send + Sync + Debug);
assert_impl!(Grant<'_>, Reservation<'_>, Claim<'_> => Send + Sync + Debug);
assert_impl!(KeyedBuilder<str>, OwnedKey => Clone + Send + Sync + Debug + 'static);
assert_impl!(OwnedGrant, OwnedReservation => Send + Sync + Debug + 'static);
assert_impl!(Key<'_> => Copy + Send + Sync + Debug);
assert_impl!(Limiter, Keyed<str>, ShardedBucket, Clock, Grant<'_> => UnwindSafe + RefUnwindSafe);
// No key is stored, so the key's type has no say.
assert_impl!(Keyed<Rc<str>> => Clone + Send + Sync + Debug);

#[test]
fn a_key_outlives_the_value_it_was_made_from() {
    let keyed: Keyed<str> = Keyed::new(policy("2/day"));
    let grant = keyed.key(String::from("alice").as_str()).try_acquire(2).unwrap();
    grant.settle(1);
    assert_eq!(keyed.key("alice").available(), 1);
}

#[test]
fn an_owned_key_outlives_its_table_and_has_its_verbs() {
    let keyed: Keyed<str> = Keyed::new(policy("2/day"));
    let [alice, again, bob] = ["alice", "alice", "bob"].map(|name| keyed.key(name).into_owned());
    drop(keyed);
    alice.try_acquire(2).unwrap().settle(1);
    again.set_policy(policy("5/day")).unwrap();
    assert_eq!([alice.available(), again.as_key().available(), bob.available()], [4, 4, 2]);
}

#[test]
fn an_invalid_policy_is_a_builders_error_and_a_constructors_panic() {
    let (rate, burst) = (Rate::per_day(1), u64::MAX);
    let invalid = Policy::token_bucket(rate, burst);
    let error = invalid.validate().unwrap_err();
    assert_eq!(Limiter::builder(invalid).build().unwrap_err(), error);
    assert_eq!(Keyed::<str>::builder(invalid).build().unwrap_err(), error);
    assert_eq!(ShardedBucket::builder(rate, burst).build().unwrap_err(), error);
    for panic in [
        catch_unwind(|| drop(Limiter::new(invalid))),
        catch_unwind(|| drop(Keyed::<str>::new(invalid))),
        catch_unwind(|| drop(ShardedBucket::new(rate, burst))),
    ] {
        assert!(panic.unwrap_err().downcast::<String>().unwrap().contains(&error.to_string()));
    }
}

#[test]
fn a_constructors_panic_names_its_caller() {
    thread_local!(static PANICKED_HERE: Cell<bool> = const { Cell::new(false) });
    let usual_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        PANICKED_HERE.set(panic.location().is_some_and(|location| location.file() == file!()));
        usual_hook(panic);
    }));
    const INVALID: Policy = Policy::token_bucket(Rate::per_day(1), u64::MAX);
    let constructors: [fn(); 3] = [
        || drop(Limiter::new(INVALID)),
        || drop(Keyed::<str>::new(INVALID)),
        || drop(ShardedBucket::new(INVALID.rate(), INVALID.limit())),
    ];
    for constructor in constructors {
        assert!(catch_unwind(constructor).is_err() && PANICKED_HERE.take());
    }
}

#[test]
fn a_refusals_message_gives_its_wait() {
    on("1/min", |gate, _| {
        gate.try_acquire(1).unwrap();
        let [too_soon, too_costly] =
            [1, 2].map(|cost| gate.try_acquire(cost).unwrap_err().to_string());
        assert!(too_soon.contains("60") && too_costly.contains("cost"), "{too_soon}; {too_costly}");
    });
}
