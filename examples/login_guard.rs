//! A login guard: five tries a quarter of an hour for each account, forgiven on success, and a hundred
//! for each address.
//!
//! The try is charged before the password is checked. Charging only failures would let a thousand
//! guesses, sent at once, all start before the first one had failed.
//!
//! Without the limit by address, one client could fill the table of accounts with made-up names, and
//! real users would then be turned away as new keys. A stack charges nothing if either limit refuses.

use std::net::{IpAddr, Ipv6Addr};

use ratesluice::{Denied, Keyed, PolicyError, try_acquire_all};

struct Guard {
    addresses: Keyed<IpAddr>,
    accounts: Keyed<str>,
}

impl Guard {
    fn log_in(
        &self,
        from: IpAddr,
        account: &str,
        check: impl FnOnce() -> bool,
    ) -> Result<bool, Denied> {
        let account = self.accounts.key(account);
        let [by_address, _] =
            try_acquire_all([self.addresses.key(&network(from)).claim(1), account.claim(1)])?;
        let correct = check();
        if correct {
            // Only this try: one good account must not buy its address more guesses at the others.
            by_address.settle(0);
            account.reset();
        }
        Ok(correct)
    }
}

/// One IPv6 customer has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

fn main() -> Result<(), PolicyError> {
    let guard = Guard {
        addresses: Keyed::new("100/15min".parse()?),
        accounts: Keyed::new("sliding-log 5/15min".parse()?),
    };
    let (stranger, home) = (IpAddr::from([203, 0, 113, 7]), IpAddr::from([198, 51, 100, 4]));

    let made_up = (0..100_000).map(|number| format!("user-{number}"));
    let checked = made_up.filter(|name| guard.log_in(stranger, name, || false).is_ok()).count();
    println!("100000 made-up names: {checked} were checked, and {} stored", guard.accounts.len());

    for password in ["a", "b", "open sesame", "c", "d", "e", "f", "g", "open sesame"] {
        match guard.log_in(home, "alice", || password == "open sesame") {
            Ok(true) => println!("{password:>12}: welcome"),
            Ok(false) => println!("{password:>12}: wrong password"),
            Err(denied) => println!("{password:>12}: {denied}"),
        }
    }
    Ok(())
}
