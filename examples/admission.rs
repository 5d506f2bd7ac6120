//! A gateway's admission: a token bucket for everyone and a sliding window per user, as one stack.
//!
//! A user who is over their own limit uses none of the shared one, and the other way round.

use ratesluice::{Denied, Keyed, Limiter, PolicyError};

struct Admission {
    everyone: Limiter,
    users: Keyed<str>,
}

impl Admission {
    fn admit(&self, user: &str) -> Result<(), Denied> {
        ratesluice::try_acquire_all([self.everyone.claim(1), self.users.key(user).claim(1)])?;
        Ok(())
    }
}

fn main() -> Result<(), PolicyError> {
    let admission = Admission {
        everyone: Limiter::new("token-bucket 10/s burst 100".parse()?),
        users: Keyed::new("30/min".parse()?),
    };
    admission.users.key("paying").set_policy("600/min".parse()?)?;

    for user in ["free", "paying", "late"] {
        let answers: Vec<_> = (0..50).map(|_| admission.admit(user)).collect();
        print!("{user}: {} of 50 admitted", answers.iter().flatten().count());
        match answers.iter().find_map(|answer| answer.err()) {
            Some(denied) => {
                println!("; the {} limit: {denied}", ["shared", "user's"][denied.index()])
            }
            None => println!(),
        }
    }
    Ok(())
}
