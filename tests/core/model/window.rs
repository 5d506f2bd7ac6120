//! The three windows and the log are one list of bookings. They differ in how long a booking
//! weighs.

use num_traits::Zero;
use ratesluice::{Algorithm, Policy};

use super::{ChargeId, Exact, exact, nanos};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    bookings: Vec<Booking>,
    latest_turn: Exact,
}

#[derive(Clone, Debug, PartialEq)]
struct Booking {
    /// `None` for debt, which nothing takes back.
    id: Option<ChargeId>,
    turn: Exact,
    cost: u64,
}

impl Booking {
    /// The first instant at which it weighs nothing.
    fn leaves(&self, policy: Policy) -> Exact {
        let period = nanos(policy.rate().period());
        match policy.algorithm() {
            Algorithm::SlidingWindow => {
                let slot = &period / exact(policy.slots().unwrap());
                (&self.turn / &slot).ceil() * slot + period
            }
            Algorithm::FixedWindow => ((&self.turn / &period).floor() + exact(1u8)) * period,
            Algorithm::WeightedWindow => ((&self.turn / &period).floor() + exact(2u8)) * period,
            _ => &self.turn + period,
        }
    }
}

impl Window {
    /// The earliest time from `earliest` on at which `cost` fits, `cost` being at most `n`.
    pub fn turn(&self, policy: Policy, cost: u64, earliest: Exact) -> Exact {
        let room = policy.limit() - cost;
        let mut turn = earliest.max(self.latest_turn.clone());
        loop {
            let weighing =
                self.bookings.iter().map(|booking| (booking.leaves(policy), booking.cost));
            let weighing: Vec<_> = weighing.filter(|(leaves, _)| *leaves > turn).collect();
            let total: u64 = weighing.iter().map(|(_, cost)| cost).sum();
            if total <= room {
                return turn;
            }
            let next = weighing.iter().map(|(leaves, _)| leaves).min().unwrap();
            let leaving: u64 =
                weighing.iter().filter(|(leaves, _)| leaves == next).map(|(_, cost)| cost).sum();
            let staying = total - leaving;
            if policy.algorithm() == Algorithm::WeightedWindow && staying <= room {
                // What leaves next fades over its last period, and fits once its share is down to
                // the room left.
                let share = exact(room - staying) / exact(leaving);
                return (next - share * nanos(policy.rate().period())).ceil().max(turn);
            }
            turn = next.clone();
        }
    }

    pub fn clear_at(&self, policy: Policy) -> Exact {
        let last_to_leave = self.bookings.iter().map(|booking| booking.leaves(policy)).max();
        last_to_leave.unwrap_or_else(Exact::zero).max(self.latest_turn.clone())
    }

    pub fn total(&self) -> u64 {
        self.bookings.iter().map(|booking| booking.cost).sum()
    }

    pub fn forget(&mut self, policy: Policy, now: &Exact) {
        self.bookings.retain(|booking| booking.leaves(policy) > *now);
    }

    pub fn charge(&mut self, id: ChargeId, cost: u64, turn: Exact) {
        self.latest_turn = turn.clone();
        self.bookings.push(Booking { id: Some(id), turn, cost });
    }

    pub fn add_debt(&mut self, cost: u64, now: &Exact) {
        self.bookings.push(Booking { id: None, turn: now.max(&self.latest_turn).clone(), cost });
    }

    pub fn credit(&mut self, id: ChargeId, amount: u64) {
        if let Some(booking) = self.bookings.iter_mut().find(|booking| booking.id == Some(id)) {
            booking.cost -= amount;
        }
        self.bookings.retain(|booking| booking.cost > 0);
    }
}
