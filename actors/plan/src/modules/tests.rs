//! Scenarios of choosing a version.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, from_value, json};
use sower_proto::{
    Installation, Reported, Seed, SeedSpec,
    condition::{self, Verdict},
    names,
};

use crate::{Index, PackageInfo, RevisionInfo, Unreadable, planner, summary};

struct Hub(Index);

fn object(name: &str, spec: &Value) -> Value {
    json!({"metadata": {"name": name, "finalizers": [names::FINALIZER]}, "spec": spec})
}

impl Hub {
    /// `m` is 1.9.0 in `regular`, 1.10.0 in `fast`, and 2.0.0-rc.1 there for Beta. `n` is 1.0.0.
    fn new() -> Self {
        let mut hub = Self(Index::new(""));
        let (mut seed, ready) = (Seed::new("eu", SeedSpec::default()), Verdict::ready("Connected", ""));
        seed.status.get_or_insert_default().conditions =
            condition::conditions(&ready, &[("Reachable", &ready)], &[], None, Timestamp::UNIX_EPOCH);
        hub.0.seeds.put("eu", seed);
        hub.0.packages.insert(
            "p".into(),
            Ok(Arc::new(PackageInfo { revision: Ok("p".into()), ..PackageInfo::default() })),
        );
        hub.0.revisions.insert("p".into(), Ok(Arc::new(RevisionInfo::default())));
        hub.template("m", "v1.9.0", json!({"channels": ["regular", "fast"]}));
        hub.template("m", "1.10.0", json!({"channels": ["fast"]}));
        hub.template("m", "2.0.0-rc.1", json!({"channels": ["fast", "next"], "audience": "Beta"}));
        hub.template("n", "1.0.0", json!({"channels": ["regular"]}));
        hub
    }

    fn template(&mut self, module: &str, version: &str, more: Value) {
        let mut spec = json!({"module": module, "version": version, "install": {"package": "p"}});
        spec.as_object_mut().unwrap().extend(from_value::<serde_json::Map<_, _>>(more).unwrap());
        let name = format!("{module}-{version}");
        self.0.templates.insert(name.clone(), Ok(Arc::new(from_value(object(&name, &spec)).unwrap())));
    }

    /// Gives the set `spec`, lets the seed do at once all that is planned, and sums up the set's modules.
    fn ask(&mut self, mut spec: Value) -> String {
        spec["seedName"] = "eu".into();
        self.0.sets.set("set", Some(Ok(Arc::new(from_value(object("set", &spec)).unwrap()))));
        let plan =
            |index: &Index| planner::plan(&crate::SeedInput::new(index.seeds["eu"].as_ref().unwrap(), index));
        for (name, spec) in plan(&self.0).installations {
            let mut installation = Installation::new(&name, spec);
            let status = installation.status.get_or_insert_default();
            status.version = installation.spec.release.as_ref().unwrap().version.clone();
            Installation::observe(
                status,
                None,
                condition::conditions(&Verdict::ready("Ready", ""), &[], &[], None, Timestamp::UNIX_EPOCH),
            );
            self.0
                .installations
                .set(&name, (installation.spec.is_wanted()).then(|| Ok(Arc::new(installation))));
        }
        assert!(plan(&self.0).installations.values().eq(self.0.installations.all().map(|it| &it.spec)));
        let (_, status) = summary::set(self.0.sets.serving("eu").unwrap(), &self.0, &crate::Plans::default());
        let modules = status.modules.iter().map(|module| {
            format!("{} {} {:?}", module.name, module.version.as_deref().unwrap_or("-"), module.state)
        });
        modules.collect::<Vec<_>>().join(", ")
    }
}

#[test]
fn a_channel_serves_its_highest_permitted_version_and_a_pin_exactly_one() {
    for (spec, expected) in [
        (json!({"modules": [{"name": "n"}, {"name": "m"}]}), "m v1.9.0 Ready, n 1.0.0 Ready"),
        (
            json!({"channel": "fast", "modules": [{"name": "m"}, {"name": "n"}]}),
            "m 1.10.0 Ready, n - Warning",
        ),
        (json!({"modules": [{"name": "m", "channel": "fast"}], "audiences": ["Beta"]}), "m 2.0.0-rc.1 Ready"),
        (json!({"channel": "fast", "modules": [{"name": "m", "version": "1.9.0"}]}), "m v1.9.0 Ready"),
        (
            json!({"modules": [{"name": "m", "version": "2.0.0-rc.1"}], "audiences": ["Internal"]}),
            "m - Error",
        ),
        (json!({"modules": [{"name": "m", "version": "1.9.1"}]}), "m - Warning"),
        (json!({"modules": [{"name": "m", "managed": false}]}), "m - Unmanaged"),
        (json!({"modules": [{"name": "m"}], "selfService": true}), ""),
    ] {
        assert_eq!(Hub::new().ask(spec.clone()), expected, "{spec}");
    }
}

#[test]
fn no_error_in_between_disarms_the_check_for_a_downgrade() {
    let mut hub = Hub::new();
    let mut on = |module: Value| hub.ask(json!({"modules": [module]}));
    assert_eq!(on(json!({"name": "m", "channel": "fast"})), "m 1.10.0 Ready");
    assert_eq!(on(json!({"name": "m", "channel": "typo"})), "m 1.10.0 Warning");
    assert_eq!(on(json!({"name": "m", "channel": "next"})), "m 1.10.0 Error");
    assert_eq!(on(json!({"name": "m"})), "m 1.10.0 Warning");
    assert_eq!(on(json!({"name": "m", "version": "1.9.0"})), "m 1.10.0 Warning");
    assert_eq!(on(json!({"name": "n"})), "n 1.0.0 Ready");
    assert_eq!(on(json!({"name": "m"})), "m v1.9.0 Ready");
}

#[test]
fn a_set_that_loses_an_audience_loses_only_what_it_has_no_other_way_to() {
    for (channel, after) in [("next", "m - Error"), ("typo", "m - Warning"), ("fast", "m 2.0.0-rc.1 Warning")]
    {
        let mut hub = Hub::new();
        hub.ask(json!({"channel": "next", "modules": [{"name": "m"}], "audiences": ["Beta"]}));
        assert_eq!(hub.ask(json!({"channel": channel, "modules": [{"name": "m"}]})), after);
    }
}

#[test]
fn a_bad_template_keeps_its_module_as_it_is_and_harms_no_other() {
    let faults: [fn(&mut Hub); 5] = [
        |hub| hub.template("m", "3.0.0", json!({"channels": ["regular"], "install": {"package": "missing"}})),
        |hub| hub.template("m", "3.0.0", json!({"channels": ["regular"], "defaultResource": {"kind": "A"}})),
        |hub| hub.template("m", "3.0.0-01", json!({"channels": ["regular"]})),
        |hub| {
            hub.template(
                "m",
                "1.9.0",
                json!({"channels": ["regular"], "install": {"package": "p", "namespace": "x"}}),
            );
        },
        |hub| {
            drop(hub.0.templates.insert(
                "x".into(),
                Err(Arc::new(Unreadable { module: Some("m".into()), ..Unreadable::default() })),
            ));
        },
    ];
    for fault in faults {
        let mut hub = Hub::new();
        hub.ask(json!({"modules": [{"name": "m"}]}));
        fault(&mut hub);
        assert_eq!(
            hub.ask(json!({"modules": [{"name": "m"}, {"name": "n"}]})),
            "m v1.9.0 Error, n 1.0.0 Ready"
        );
        assert_eq!(hub.ask(json!({"modules": [{"name": "m"}]})), "m v1.9.0 Error");
    }
}

#[test]
fn a_set_has_no_say_in_a_mandatory_module() {
    let mut hub = Hub::new();
    hub.template("n", "0.1.0", json!({"mandatory": true, "audience": "Internal"}));
    assert_eq!(hub.ask(json!({"selfService": true})), "");
    assert_eq!(hub.0.installations.all().count(), 1);
    assert_eq!(hub.ask(json!({"modules": [{"name": "n", "managed": false}]})), "n 0.1.0 Ready");
    hub.0.templates =
        hub.0.templates.clone().into_iter().filter(|(name, _)| !name.starts_with('n')).collect();
    assert_eq!(hub.ask(json!({"modules": [{"name": "n"}]})), "n - Warning");
    assert_eq!(hub.0.installations.all().count(), 0);
}
