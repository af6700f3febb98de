//! The renderer that all seeds share, and its limits. Charts that take long, or never end, wait only for one another.

use std::{num::NonZero, pin::pin, time::Duration};

use sower_deliver::render::{Helm, Reads, Renderer};
use sower_plan::{Index, StoreExt};
use sower_proto::Release;
use sower_runtime::Limiter;
use tokio::time::timeout;

/// Each may take a GiB.
const SLOW_AT_ONCE: usize = 6;

pub(crate) struct Renders {
    pub(crate) renderer: Renderer,
    /// So that one Package cannot take all the other permits, however many seeds want it.
    by_package: Limiter,
    /// By seed. One each, since a lookup on a seed that has just frozen holds its permit for a while.
    quick: Limiter,
    /// By Package. Two each, so that one which loops leaves room.
    slow: Limiter,
}

impl Renders {
    pub(crate) fn new(helm: Helm) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get).clamp(2, 8);
        Self {
            renderer: Renderer::new(helm),
            by_package: Limiter::new(usize::MAX, cores + SLOW_AT_ONCE / 2),
            quick: Limiter::new(cores, 1),
            slow: Limiter::new(SLOW_AT_ONCE, 2),
        }
    }

    /// Runs `render`, which is of `package` and for `seed`. One that is not quick trades its permit for a slow one. If
    /// there is none it is dropped, and begun again when there is.
    pub(crate) async fn run<F: Future>(
        &self,
        package: &str,
        seed: &str,
        render: impl Fn() -> F,
    ) -> F::Output {
        let _own = self.by_package.acquire(package).await;
        {
            let (permit, mut first) = (self.quick.acquire(seed).await, pin!(render()));
            if let Ok(rendered) = timeout(Helm::QUICK, &mut first).await {
                return rendered;
            }
            if let Ok(_slow) = timeout(Duration::ZERO, self.slow.acquire(package)).await {
                drop(permit);
                return first.await;
            }
        }
        let _slow = self.slow.acquire(package).await;
        render().await
    }
}

/// What a render of `release` depends on. Of a revision that `index` lacks, that may be anything.
pub fn reads(release: &Release, index: &Index) -> Reads {
    let info = index.revisions.read(&release.revision);
    info.map_or(Reads::ALL, |info| Reads {
        version: info.takes_values,
        capabilities: info.reads_capabilities,
        place: info.reads_place,
    })
}
