//! What holds for any fleet, in any order of passes, with the gate killed after any of its writes.

use proptest::prelude::*;
use serde_json::json;
use sower_proto::Amount;

use super::fleet::Fleet;

const SOAK: i64 = 30;

#[derive(Clone, Debug)]
enum Event {
    Plan(usize),
    Deliver(usize),
    Gate(usize),
    Tick(i64),
    Reach(usize, bool),
    Join(usize),
    Publish(&'static str),
    Values(&'static str),
    /// Gives each wave a Configuration of its own, and this one these values.
    Stage(usize, &'static str),
}

fn passes() -> impl Strategy<Value = Event> {
    prop_oneof![
        4 => (0..12_usize).prop_map(Event::Plan),
        4 => (0..12_usize).prop_map(Event::Deliver),
        3 => (0..5_usize).prop_map(Event::Gate),
        1 => (1..40_i64).prop_map(Event::Tick),
    ]
}

fn with_outages() -> impl Strategy<Value = Event> {
    prop_oneof![20 => passes(), 2 => (0..12_usize, any::<bool>()).prop_map(|drawn| Event::Reach(drawn.0, drawn.1)), 1 => (0..3_usize).prop_map(Event::Join)]
}

fn anything() -> impl Strategy<Value = Event> {
    prop_oneof![
        30 => with_outages(),
        1 => prop::sample::select(vec!["v1", "v2", "v3", "bad-1", "bad-2"]).prop_map(Event::Publish),
        1 => prop::sample::select(vec!["a", "b", "bad"]).prop_map(Event::Values),
    ]
}

/// The waves of the seeds, of which the first two have one at least, and the limit of each of those.
fn shapes() -> impl Strategy<Value = (Vec<usize>, Amount)> {
    let limit = prop_oneof![
        (1..4_u64).prop_map(Amount::Count),
        (1..=100).prop_map(|drawn| Amount::Share(format!("{drawn}%")))
    ];
    (prop::collection::vec(0..3_usize, 0..6).prop_map(|more| [vec![0, 1], more].concat()), limit)
}

fn fleet(waves: &[usize], limit: &Amount) -> Fleet {
    let wave = |n: &str| json!({"seedSelector": {"matchLabels": {"wave": n}}, "maxConcurrent": limit, "soak": format!("{SOAK}s")});
    Fleet::new(waves, json!({"rollout": {"waves": [wave("0"), wave("1")], "progressDeadline": "1m"}}))
}

impl Fleet {
    fn take(&mut self, event: &Event) {
        let count = self.index.seeds.len();
        match *event {
            Event::Plan(seed) => drop(self.plan(seed % count)),
            Event::Deliver(seed) => drop(self.deliver(seed % count)),
            Event::Gate(writes) => drop(self.gate(writes)),
            Event::Tick(seconds) => self.second += seconds,
            Event::Reach(seed, answers) => self.reach(seed % count, answers),
            Event::Join(wave) => self.add_seed(wave),
            Event::Publish(revision) => self.publish(revision),
            Event::Stage(wave, x) => {
                let mut all: Vec<_> =
                    self.index.configurations.remove("base").map(|_| (0..3).collect()).unwrap_or_default();
                all.push(wave);
                for wave in all {
                    self.configure(
                        &format!("wave-{wave}"),
                        &json!({"wave": wave.to_string()}),
                        &json!({"x": x}),
                    );
                }
            }
            Event::Values(x) => self.configure("base", &json!({}), &json!({"x": x})),
        }
    }

    fn wave(&self, seed: usize) -> usize {
        self.index.seed(&super::fleet::name(seed)).unwrap().metadata.labels.as_ref().unwrap()["wave"]
            .parse()
            .unwrap()
    }

    fn recover(&mut self) {
        for seed in 0..self.index.seeds.len() {
            self.reach(seed, true);
        }
        for _ in 0..4 {
            self.wait(61);
        }
    }

    fn all_at(&self, release: &str) -> bool {
        (0..self.index.seeds.len()).all(|seed| self.runs(seed) == release)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_wave_exceeds_its_limit_or_begins_before_the_last_has_soaked((waves, limit) in shapes(), events in prop::collection::vec(passes(), 150..400)) {
        let mut fleet = fleet(&waves, &limit);
        fleet.publish("v2");
        for event in &events {
            fleet.take(event);
            let of = |wave| (0..waves.len()).filter(|seed| waves[*seed] == wave).collect::<Vec<_>>();
            let has_it = |seed: &&usize| fleet.runs(**seed) == "v2";
            let since = |seed: &usize| fleet.on(*seed).unwrap().healthy_since().map(|it| it.0.as_second());
            for wave in 0..2 {
                let changing = of(wave).iter().filter(has_it).filter(|seed| since(seed).is_none()).count();
                prop_assert!(changing <= limit.of(of(wave).len()));
                let has_soaked = of(wave).iter().all(|seed| has_it(&seed) && since(seed).is_some_and(|second| second + SOAK <= fleet.second));
                prop_assert!(has_soaked || !of(wave + 1).iter().any(|seed| has_it(&seed)));
            }
        }
        fleet.recover();
        prop_assert!(fleet.all_at("v2") && fleet.given.len() == waves.len());
    }

    #[test]
    fn a_bad_release_stays_in_the_first_wave_and_is_tried_once((waves, limit) in shapes(), events in prop::collection::vec(with_outages(), 0..300)) {
        let mut fleet = fleet(&waves, &limit);
        fleet.publish("bad");
        for event in &events {
            fleet.take(event);
            prop_assert!((0..fleet.index.seeds.len()).all(|seed| fleet.wave(seed) == 0 || fleet.runs(seed) != "bad"));
        }
        fleet.recover();
        prop_assert!(fleet.all_at("v1") && fleet.says() == "RolledBack");
        let tries = fleet.given.len();
        for (revision, result) in [("v1", "v1"), ("bad", "v1"), ("v3", "v3"), ("bad", "v3")] {
            fleet.publish(revision);
            fleet.recover();
            prop_assert!(fleet.all_at(result));
        }
        prop_assert!(fleet.given[tries..].iter().all(|given| given.1 == "v3"));
    }

    #[test]
    fn after_anything_no_seed_is_left_unhealthy_and_the_next_release_reaches_all((waves, limit) in shapes(), events in prop::collection::vec(anything(), 0..400)) {
        let mut fleet = fleet(&waves, &limit);
        for event in &events {
            fleet.take(event);
            let seeds = 0..fleet.index.seeds.len();
            prop_assert!(seeds.into_iter().all(|seed| fleet.wave(seed) == 0 || !fleet.runs(seed).contains("bad")), "{}", fleet.all_run());
        }
        fleet.recover();
        prop_assert!(!fleet.all_run().contains("bad") && !fleet.all_run().contains("- "), "{}", fleet.all_run());
        fleet.publish("last");
        fleet.take(&Event::Values("z"));
        fleet.recover();
        prop_assert!(fleet.all_at("last:z") && fleet.says() == "RolledOut", "{} {:?}", fleet.all_run(), fleet.verdict);
    }

    #[test]
    fn waves_with_values_of_their_own_come_to_rest_whoever_is_away(
        (waves, limit) in shapes(),
        events in prop::collection::vec(prop_oneof![
            20 => with_outages(),
            1 => (0..3_usize, prop::sample::select(vec!["a", "b", "c"])).prop_map(|drawn| Event::Stage(drawn.0, drawn.1)),
            1 => prop::sample::select(vec!["v2", "v3", "bad"]).prop_map(Event::Publish),
        ], 0..300),
    ) {
        let mut fleet = fleet(&waves, &limit);
        for event in &events {
            fleet.take(event);
        }
        for _ in 0..4 {
            fleet.wait(61);
        }
        fleet.publish("last");
        fleet.recover();
        prop_assert!(fleet.all_run().split(' ').all(|part| part.starts_with("last")), "{} {:?}", fleet.all_run(), fleet.verdict);
    }

    #[test]
    fn a_package_is_lost_by_all_that_no_longer_want_it_or_by_none(
        waves in prop::collection::vec(0..2_usize, 1..10),
        hold_above in 0..6_usize,
        events in prop::collection::vec(passes(), 0..100),
    ) {
        let mut fleet = Fleet::new(&waves, json!({"removal": {"holdAbove": hold_above}}));
        fleet.configure("base", &json!({"wave": "0"}), &json!({}));
        for event in &events {
            fleet.take(event);
        }
        fleet.wait(9999);
        let unwanted: usize = waves.iter().sum();
        let lost = (0..waves.len()).filter(|seed| fleet.on(*seed).is_none()).count();
        prop_assert_eq!(lost, if unwanted > hold_above { 0 } else { unwanted });
    }
}
