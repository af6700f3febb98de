//! Limits what placeholders and patches add to a release. A few bytes of either can stand for gigabytes.

use serde_json::Value;
use sower_proto::ConditionReason;

use crate::{Failure, yaml};

const BYTES: usize = 64 << 20;
/// What a value takes in memory besides its text.
const NODE: usize = 32;

/// What has been added so far, to all objects together.
#[derive(Default)]
pub(super) struct Growth {
    spent: usize,
    is_over_limit: bool,
}

impl Growth {
    /// `why` a patch or a placeholder was refused, which may be for one of these limits.
    pub(super) fn refusal(&self, why: String) -> Failure {
        Failure::stalled(
            if self.is_over_limit { ConditionReason::TooLarge } else { ConditionReason::InvalidPackage },
            why,
        )
    }
    /// Counts a copy of `value` that is put `depth` levels down.
    pub(super) fn add(&mut self, value: &Value, depth: usize) -> Result<(), String> {
        if depth > yaml::DEEPEST {
            self.is_over_limit = true;
            return Err(format!("{} of {} levels", yaml::OVER_LIMIT, yaml::DEEPEST));
        }
        self.spend(NODE + value.as_str().map_or(0, str::len))?;
        value.as_array().into_iter().flatten().try_for_each(|item| self.add(item, depth + 1))?;
        let mut fields = value.as_object().into_iter().flatten();
        fields.try_for_each(|(key, value)| self.spend(key.len()).and_then(|()| self.add(value, depth + 1)))
    }

    /// Counts bytes, or comparisons.
    pub(super) fn spend(&mut self, amount: usize) -> Result<(), String> {
        self.spent += amount;
        self.is_over_limit |= self.spent > BYTES;
        match self.spent > BYTES {
            true => Err(format!(
                "{} of {} MiB on what patches and placeholders add",
                yaml::OVER_LIMIT,
                BYTES >> 20
            )),
            false => Ok(()),
        }
    }
}
