//! What a process has used, as Linux counts it.

use std::{fs, time::Duration};

use anyhow::Context;
use sower::sandbox::Process;

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) cpu: Duration,
    /// Resident now, in MiB.
    pub(crate) memory: f64,
    /// The most that was ever resident, in MiB.
    pub(crate) peak: f64,
}

impl Usage {
    pub(crate) fn of(process: &Process) -> anyhow::Result<Self> {
        let read =
            |file| fs::read_to_string(format!("/proc/{}/{file}", process.id())).context("cannot read /proc");
        let (status, stat) = (read("status")?, read("stat")?);
        let mebibytes = |key| {
            let kibibytes = status
                .lines()
                .find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok());
            kibibytes.map(|amount: f64| amount / 1024.0).with_context(|| format!("there is no {key}"))
        };
        // User and system time follow the name, in hundredths of a second.
        let after_name = stat.rsplit(") ").next().unwrap_or_default().split(' ');
        let ticks = after_name.skip(11).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?;
        Ok(Self {
            cpu: Duration::from_millis(ticks * 10),
            memory: mebibytes("VmRSS:")?,
            peak: mebibytes("VmHWM:")?,
        })
    }
}
