//! The clusters that the tests of one process share. The sandbox's watchdogs end them with the process.

use std::{
    path::PathBuf,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use futures::future::try_join_all;
use parking_lot::Mutex;
use tokio::{
    runtime::Runtime,
    sync::{Semaphore, SemaphorePermit},
};

use crate::sandbox::{Binaries, Cluster, Folder};

/// A test mostly waits, so two at once keep two cores busier than one.
const AT_ONCE: usize = 2;

pub(super) static BINARIES: LazyLock<Binaries> = LazyLock::new(|| {
    Binaries::locate(std::env::var_os(Binaries::VARIABLE).map(PathBuf::from).as_deref()).unwrap()
});
pub(super) static FOLDER: LazyLock<Folder> = LazyLock::new(|| Folder::temporary().unwrap());
/// Each test has a runtime of its own, and the stand-ins must outlive them all.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static TURNS: Semaphore = Semaphore::const_new(AT_ONCE);
static FREE: Mutex<Vec<Vec<Arc<Cluster>>>> = Mutex::new(Vec::new());

/// A hub and three seeds, which no other test has meanwhile.
pub(super) struct Reservation {
    pub(super) clusters: Vec<Arc<Cluster>>,
    _permit: SemaphorePermit<'static>,
}

impl Reservation {
    pub(super) async fn take() -> Self {
        let permit = TURNS.acquire().await.unwrap();
        let free = FREE.lock().pop();
        let start = async {
            let (binaries, folder) = (&*BINARIES, new_folder("clusters").1);
            let all = ["hub", "a", "b", "c"].map(|name| Cluster::start(binaries, &folder, name));
            try_join_all(all).await.unwrap().into_iter().map(Arc::new).collect()
        };
        let clusters = match free {
            Some(clusters) => clusters,
            None => RUNTIME.spawn(start).await.unwrap(),
        };
        Self { clusters, _permit: permit }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        FREE.lock().push(std::mem::take(&mut self.clusters));
    }
}

/// A name that nothing else in this process has, and an empty folder of that name.
pub(super) fn new_folder(prefix: &str) -> (String, PathBuf) {
    static NUMBER: AtomicU32 = AtomicU32::new(0);
    let name = format!("{prefix}{}", NUMBER.fetch_add(1, Ordering::Relaxed));
    let folder = FOLDER.path().join(&name);
    std::fs::create_dir(&folder).unwrap();
    (name, folder)
}
