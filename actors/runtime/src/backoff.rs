//! Delays that grow while something keeps failing.

use std::time::Duration;

/// Doubles from `first` to `most`. Jitter keeps a fleet that failed together from retrying together.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    /// The delay after one failure.
    pub first: Duration,
    /// The longest delay.
    pub most: Duration,
}

impl Backoff {
    /// How long to wait after `failures` failures in a row.
    pub fn delay(self, failures: u32) -> Duration {
        let factor = 2_u32.saturating_pow(failures.saturating_sub(1));
        self.first.saturating_mul(factor).min(self.most).mul_f64(0.75 + fastrand::f64() / 4.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_cap_with_jitter() {
        let backoff = Backoff { first: Duration::from_secs(4), most: Duration::from_secs(40) };
        for (failures, seconds) in [(1, 3..=4), (2, 6..=8), (3, 12..=16), (u32::MAX, 30..=40)] {
            assert!(seconds.contains(&backoff.delay(failures).as_secs()), "after {failures}");
        }
        assert_ne!(backoff.delay(9), backoff.delay(9));
    }
}
