//! A login guard: five tries a quarter of an hour for each account, forgiven on success.
//!
//! The try is charged before the password is checked. Charging only failures would let a thousand
//! guesses, sent at once, all start before the first one had failed.

use ratesluice::{Denied, Keyed, PolicyError};

fn log_in(tries: &Keyed<str>, account: &str, check: impl FnOnce() -> bool) -> Result<bool, Denied> {
    let tries = tries.key(account);
    tries.try_acquire(1)?;
    let correct = check();
    if correct {
        tries.reset();
    }
    Ok(correct)
}

fn main() -> Result<(), PolicyError> {
    let tries = Keyed::new("sliding-log 5/15min".parse()?);

    for password in ["a", "b", "open sesame", "c", "d", "e", "f", "g", "open sesame"] {
        match log_in(&tries, "alice", || password == "open sesame") {
            Ok(true) => println!("{password:>12}: welcome"),
            Ok(false) => println!("{password:>12}: wrong password"),
            Err(denied) => println!("{password:>12}: {denied}"),
        }
    }
    Ok(())
}
