//! What a 409 means. A ResourceQuota and an admission webhook answer that too, and then the object is as it was.

use crate::failure::status;

/// Whether another write was first, to the object or to its quota, so that trying again at once can succeed.
pub fn lost_race(error: &kube::Error) -> bool {
    // The server passes on a webhook's own reason and details. Only the message tells.
    status(error).is_some_and(|status| {
        status.code == 409
            && !status.message.starts_with("admission webhook ")
            && status.details.as_ref().is_some_and(|about| !about.name.is_empty())
    })
}

/// Whether a create failed because the name is taken.
pub fn already_exists(error: &kube::Error) -> bool {
    lost_race(error) && status(error).is_some_and(kube::core::Status::is_already_exists)
}

/// Whether a write failed because the object has changed since it was read. Only then does a watch event follow.
pub fn is_outdated(error: &kube::Error) -> bool {
    let about =
        status(error).filter(|status| status.is_conflict()).and_then(|status| status.details.as_ref());
    lost_race(error) && about.is_some_and(|about| about.kind != "resourcequotas")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_server_s_own_word_on_the_object_counts() {
        let denied = r#"admission webhook "unique.example" denied the request: it is taken"#;
        for (reason, kind, message, expected) in [
            ("AlreadyExists", Some("secrets"), "it already exists", [true, true, false]),
            ("Conflict", Some("secrets"), "the object has been modified", [true, false, true]),
            ("Conflict", Some("resourcequotas"), "the object has been modified", [true, false, false]),
            ("AlreadyExists", Some("secrets"), denied, [false; 3]),
            ("Conflict", Some("secrets"), denied, [false; 3]),
            ("Conflict", None, "from a proxy", [false; 3]),
        ] {
            let details = kind.map(|kind| json!({"kind": kind, "name": "a"}));
            let answer = json!({"code": 409, "reason": reason, "message": message, "details": details});
            let error = kube::Error::Api(serde_json::from_value(answer).unwrap());
            assert_eq!([lost_race, already_exists, is_outdated].map(|is| is(&error)), expected, "{error}");
        }
    }
}
