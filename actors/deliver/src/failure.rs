//! Errors, worded for a status.

use std::{error::Error, fmt};

use kube::core::Status;
use sower_proto::{ConditionReason, condition::Verdict};

/// Server-side apply reports an object that does not fit its schema as an internal error, in these words.
const UNFIT: &str = "failed to create typed patch object";
/// Likewise for an admission webhook that does not answer. Its name follows.
const WEBHOOK_DOWN: &str = "Internal error occurred: failed calling webhook \"";

/// Why a step did not succeed. It is `Stalled` if something must be fixed, and `Reconciling` if trying
/// again may do.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Failure(pub Verdict);

impl Failure {
    pub(crate) fn stalled(reason: ConditionReason, message: impl Into<String>) -> Self {
        Self(Verdict::stalled(reason, message))
    }

    pub(crate) fn reconciling(reason: ConditionReason, message: impl Into<String>) -> Self {
        Self(Verdict::reconciling(reason, message))
    }

    /// Whether it has this reason.
    pub fn is(&self, reason: ConditionReason) -> bool {
        self.0.reason == reason
    }

    /// The same, said of `subject`.
    #[must_use]
    pub fn about(&self, subject: &str) -> Self {
        Self(self.0.about(subject))
    }

    /// As the API server words it, so that [`down_webhook`] finds the name.
    pub(crate) fn webhook_down(what: &str, webhook: &str) -> Self {
        Self::reconciling(ConditionReason::WebhookDown, format!("{what}: {WEBHOOK_DOWN}{webhook}\""))
    }

    /// A request for `action`, such as "apply Secret a/b", failed.
    pub fn request(action: &str, error: &kube::Error) -> Self {
        let message = format!("cannot {action}: {}", explain(error));
        match status(error).map(|status| status.code) {
            Some(403) => Self::stalled(ConditionReason::Forbidden, message),
            Some(400 | 405 | 413 | 415 | 422) => Self::stalled(ConditionReason::Rejected, message),
            Some(500) if message.contains(UNFIT) => Self::stalled(ConditionReason::Rejected, message),
            Some(500) if down_webhook(&message).is_some() => {
                Self::reconciling(ConditionReason::WebhookDown, message)
            }
            _ => Self::reconciling(ConditionReason::RequestFailed, message),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl Error for Failure {}

/// The admission webhook that did not answer, by the `message` of a failed request.
pub(crate) fn down_webhook(message: &str) -> Option<&str> {
    Some(message.split_once(WEBHOOK_DOWN)?.1.split_once('"')?.0)
}

/// What the API server answered, if it did.
pub(crate) fn status(error: &kube::Error) -> Option<&Status> {
    match error {
        kube::Error::Api(status) => Some(status),
        _ => None,
    }
}

pub(crate) fn has_code(error: &kube::Error, code: u16) -> bool {
    status(error).is_some_and(|status| status.code == code)
}

/// Whether the server refused to change a field that cannot change. It has no code for that.
pub(crate) fn is_immutable(error: &kube::Error) -> bool {
    let wordings = [
        "immutable",
        "may not change",
        "may not be changed",
        "cannot change",
        "Forbidden: updates to",
        "may not be updated",
    ];
    status(error).is_some_and(|status| {
        status.code == 422 && wordings.iter().any(|words| status.message.contains(words))
    })
}

/// The cause of a failed request, without the layers that it passed through.
pub fn explain(error: &kube::Error) -> String {
    if let Some(status) = status(error) {
        return format!("{} ({})", status.message, status.code);
    }
    root_cause(error)
}

/// The innermost error of a chain.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

/// The path `field` up to its first key of a map, which a chart may have made from a value.
fn without_keys(field: &str) -> String {
    let is_index = |rest: &str| {
        rest.split_once(']').is_some_and(|split| split.0.len() <= 2 && split.0.parse::<u8>().is_ok())
    };
    let key = field.match_indices('[').map(|found| found.0 + 1).find(|at| !is_index(&field[*at..]));
    key.map_or_else(|| field.to_owned(), |at| format!("{}*]", &field[..at]))
}

/// Removes what an API server may have quoted from a Secret. The names of the faulty fields stay.
pub fn without_values(error: kube::Error) -> kube::Error {
    let kube::Error::Api(mut status) = error else { return error };
    // These answers are given before the body is read, or name only the object.
    let before_admission = [
        " is forbidden: User ",
        " is forbidden: exceeded quota",
        " is forbidden: unable to create new content",
    ];
    let harmless = !status.message.contains(" denied ")
        && (matches!(status.code, 401 | 404 | 409 | 413 | 429)
            || (status.code == 403 && before_admission.iter().any(|words| status.message.contains(words))));
    if !harmless {
        let causes = status.details.iter().flat_map(|details| &details.causes);
        let fields: Vec<_> =
            causes.map(|cause| format!("{} {}", without_keys(&cause.field), cause.reason)).collect();
        let what = match fields.join(", ") {
            _ if status.message.contains(UNFIT) => {
                status.code = 400;
                "it does not fit the schema".to_owned()
            }
            _ if status.code == 500 && status.message.starts_with(WEBHOOK_DOWN) => {
                format!("{WEBHOOK_DOWN}{}\"", down_webhook(&status.message).unwrap_or_default())
            }
            none if none.is_empty() => "it was refused".to_owned(),
            fields => fields,
        };
        status.message = format!("{what}; the server's own words are withheld, as they may quote it");
    }
    kube::Error::Api(status)
}
