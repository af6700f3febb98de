//! Turns at rendering. Charts that take long, or never end, wait only for one another.

use std::{num::NonZero, pin::pin, time::Duration};

use sower_deliver::render::Helm;
use sower_runtime::Limiter;
use tokio::time::timeout;

/// Each may take a GiB.
const SLOW_AT_ONCE: usize = 6;

pub(crate) struct Renders {
    /// So that one Package cannot take all the other turns, however many seeds want it.
    by_package: Limiter,
    /// By seed. One each, since a lookup on a seed that has just frozen holds its turn for a while.
    quick: Limiter,
    /// By Package. Two each, so that one which loops leaves room.
    slow: Limiter,
}

impl Default for Renders {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get).clamp(2, 8);
        Self {
            by_package: Limiter::new(usize::MAX, cores + SLOW_AT_ONCE / 2),
            quick: Limiter::new(cores, 1),
            slow: Limiter::new(SLOW_AT_ONCE, 2),
        }
    }
}

impl Renders {
    /// Runs `render`, which is of `package` and for `seed`. One that is not quick trades its turn for a slow one. If
    /// there is none it is dropped, and begun again when there is.
    pub(crate) async fn run<F: Future>(
        &self,
        package: &str,
        seed: &str,
        render: impl Fn() -> F,
    ) -> F::Output {
        let _own = self.by_package.acquire(package).await;
        {
            let (turn, mut first) = (self.quick.acquire(seed).await, pin!(render()));
            if let Ok(rendered) = timeout(Helm::QUICK, &mut first).await {
                return rendered;
            }
            if let Ok(_slow) = timeout(Duration::ZERO, self.slow.acquire(package)).await {
                drop(turn);
                return first.await;
            }
        }
        let _slow = self.slow.acquire(package).await;
        render().await
    }
}
