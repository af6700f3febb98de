//! What users have asked for, and what follows from that. It shares no code with the planner.

use fastrand::Rng;

pub(super) const SEEDS: usize = 4;
/// The first two come by baseline, and the second depends on the first. The others come on demand, by channel and by placement.
pub(super) const PACKAGES: [&str; 5] = ["base", "app", "dns", "mesh", "placed"];
pub(super) const BASE: usize = 0;
pub(super) const APP: usize = 1;
/// Each a kind, and a name if there are several of that.
const SOURCES: [(&str, &str); 6] = [
    ("Configuration", "c0"),
    ("Configuration", "c1"),
    ("Registration", ""),
    ("DemandRule", ""),
    ("ModuleSet", ""),
    ("Assignment", ""),
];

#[derive(Clone, Debug)]
pub(super) struct Intent {
    pub(super) seeds: [Seed; SEEDS],
    pub(super) packages: [Package; PACKAGES.len()],
    pub(super) configurations: [Object<Baseline>; 2],
    /// Each with its seed.
    pub(super) shoots: [Object<usize>; 2],
    pub(super) rule: Object<DemandRule>,
    /// The objects that it reads.
    pub(super) askers: [Option<Asker>; 2],
    pub(super) registration: Object<()>,
    /// By seed: whether its set asks for the module.
    pub(super) sets: [Object<bool>; SEEDS],
    pub(super) template: Object<()>,
    /// With the seeds that its Placement has chosen. It has none while that is not ready.
    pub(super) assignment: Object<Option<[bool; SEEDS]>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Object<T> {
    pub(super) spec: Option<T>,
    pub(super) is_unreadable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Seed {
    pub(super) life: Life,
    pub(super) is_gold: bool,
    pub(super) answers: bool,
    /// A renamed Seed has it in common with its successor.
    pub(super) cluster: u64,
    /// Whether the hub knows which cluster it is.
    pub(super) is_reached: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Life {
    Present,
    Deleted,
    Gone,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Package {
    /// Every third is bad.
    pub(super) version: u32,
    pub(super) has_waves: bool,
    pub(super) policy: &'static str,
    pub(super) hold_above: usize,
    pub(super) fault: Option<PackageFault>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PackageFault {
    Unreadable,
    NoRevision,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Baseline {
    pub(super) only_gold: bool,
    pub(super) has_broken_selector: bool,
    /// It has that many of the first Packages.
    pub(super) packages: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct DemandRule {
    pub(super) reads_seeds: bool,
    /// Whether its objects have been read.
    pub(super) is_listed: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Asker {
    pub(super) seed: usize,
    /// Whether it lacks the field that the rule reads.
    pub(super) is_broken: bool,
}

/// One source's answer for one Package on one seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Want {
    No,
    Unknown,
    Yes,
}

/// The seeds before this one are the first wave.
pub(super) const SECOND_WAVE: usize = 2;

pub(super) fn is_bad(version: u32) -> bool {
    version % 3 == 2
}

impl<T> Object<T> {
    fn new(spec: Option<T>) -> Self {
        Self { spec, is_unreadable: false }
    }

    fn wants(&self, wants: impl FnOnce(&T) -> Want) -> Want {
        self.spec
            .as_ref()
            .map_or(Want::No, |spec| if self.is_unreadable { Want::Unknown } else { wants(spec) })
    }

    /// One change in four breaks it, or mends it.
    fn change(&mut self, random: &mut Rng, draw: impl FnOnce(&mut Rng) -> Option<T>) {
        match random.u8(..4) {
            0 => self.is_unreadable = !self.is_unreadable && self.spec.is_some(),
            _ => *self = Self::new(draw(random)),
        }
    }
}

fn want(is_wanted: bool) -> Want {
    if is_wanted { Want::Yes } else { Want::No }
}

fn baseline(random: &mut Rng) -> Option<Baseline> {
    let (only_gold, has_broken_selector) = (random.bool(), random.u8(..6) == 0);
    let packages = random.usize(..3);
    (random.u8(..5) > 0).then_some(Baseline { only_gold, has_broken_selector, packages })
}

fn shoot(random: &mut Rng) -> Option<usize> {
    Some(random.usize(..=SEEDS)).filter(|seed| *seed < SEEDS)
}

fn rule(random: &mut Rng) -> Option<DemandRule> {
    (random.u8(..5) > 0).then(|| DemandRule { reads_seeds: random.bool(), is_listed: random.u8(..4) > 0 })
}

fn asker(random: &mut Rng) -> Option<Asker> {
    shoot(random).map(|seed| Asker { seed, is_broken: random.u8(..4) == 0 })
}

fn set(random: &mut Rng) -> Option<bool> {
    (random.u8(..4) > 0).then(|| random.bool())
}

#[allow(
    clippy::option_option,
    reason = "there may be no Assignment, and its Placement may have no decisions"
)]
fn assignment(random: &mut Rng) -> Option<Option<[bool; SEEDS]>> {
    (random.u8(..5) > 0).then(|| (random.u8(..5) > 0).then(|| std::array::from_fn(|_| random.bool())))
}

impl Intent {
    pub(super) fn new(random: &mut Rng) -> Self {
        let package = |random: &mut Rng| Package {
            version: 0,
            has_waves: random.bool(),
            policy: ["Delete", "Delete", "Orphan", "Confirm"][random.usize(..4)],
            hold_above: random.usize(1..=SEEDS),
            fault: None,
        };
        let everything = Baseline { only_gold: false, has_broken_selector: false, packages: 2 };
        Self {
            seeds: std::array::from_fn(|number| Seed {
                // That leaves a name for another Seed to take.
                life: if number + 1 == SEEDS && random.bool() { Life::Gone } else { Life::Present },
                is_gold: random.bool(),
                answers: true,
                cluster: random.u64(..),
                is_reached: true,
            }),
            packages: std::array::from_fn(|_| package(random)),
            configurations: [Object::new(Some(everything)), Object::new(baseline(random))],
            shoots: std::array::from_fn(|_| Object::new(shoot(random))),
            rule: Object::new(rule(random)),
            askers: std::array::from_fn(|_| asker(random)),
            registration: Object::new(Some(())),
            sets: std::array::from_fn(|_| Object::new(set(random))),
            template: Object::new(Some(())),
            assignment: Object::new(assignment(random)),
        }
    }

    /// Changes one object, and says how.
    pub(super) fn change(&mut self, random: &mut Rng) -> String {
        let (seed, package, either) =
            (random.usize(..SEEDS), random.usize(..PACKAGES.len()), random.usize(..2));
        match random.u8(..19) {
            0..3 => self.change_seed(seed, random),
            3..8 => {
                let own = &mut self.packages[package];
                own.fault = [Some(PackageFault::Unreadable), Some(PackageFault::NoRevision)]
                    .get(random.usize(..8))
                    .copied()
                    .flatten();
                // A version that was there before may come again.
                own.version = if own.fault.is_some() { own.version } else { random.u32(..6) };
                format!("{}: {own:?}", PACKAGES[package])
            }
            8..11 => {
                self.configurations[either].change(random, baseline);
                format!("Configuration c{either}: {:?}", self.configurations[either])
            }
            11 | 12 => {
                self.shoots[either].change(random, shoot);
                format!("Shoot {either}: {:?}", self.shoots[either])
            }
            13 => {
                self.sets[seed].change(random, set);
                format!("ModuleSet s{seed}: {:?}", self.sets[seed])
            }
            14 => {
                self.assignment.change(random, assignment);
                format!("Assignment: {:?}", self.assignment)
            }
            15 => {
                self.rule.change(random, rule);
                format!("DemandRule: {:?}", self.rule)
            }
            16 => {
                self.askers[either] = asker(random);
                format!("asker {either}: {:?}", self.askers[either])
            }
            17 => self.rename(seed),
            _ => {
                [&mut self.registration, &mut self.template][either].change(random, |_| Some(()));
                format!("Registration: {:?}, ModuleTemplate: {:?}", self.registration, self.template)
            }
        }
    }

    fn change_seed(&mut self, seed: usize, random: &mut Rng) -> String {
        let own = &mut self.seeds[seed];
        match (random.u8(..4), own.life) {
            (_, Life::Gone) => {
                *own = Seed { life: Life::Present, cluster: random.u64(..), is_reached: false, ..*own };
            }
            (0, _) => own.life = Life::Deleted,
            (1, _) => own.answers = !own.answers,
            _ => own.is_gold = !own.is_gold,
        }
        format!("s{seed}: {own:?}")
    }

    /// Gives the cluster of `old` to a name that is free, if there is one. `old` may have been deleted earlier.
    fn rename(&mut self, old: usize) -> String {
        let (seed, free) = (self.seeds[old], self.seeds.iter().position(|it| it.life == Life::Gone));
        let can_go = seed.life != Life::Gone && seed.is_reached && !self.has_successor(old);
        let Some(new) = free.filter(|_| can_go) else { return "no change".to_owned() };
        self.seeds[new] = Seed { life: Life::Present, is_reached: false, ..seed };
        self.seeds[old].life = Life::Deleted;
        format!("s{old} is renamed to s{new}")
    }

    pub(super) fn has_successor(&self, old: usize) -> bool {
        let Seed { life, cluster, .. } = self.seeds[old];
        life == Life::Deleted && self.seeds.iter().any(|it| it.life == Life::Present && it.cluster == cluster)
    }

    /// Mends all that is broken. Each Package gets a good version that no seed has had, unless its own is good and it `keeps` that.
    pub(super) fn heal(&mut self, keeps: [bool; PACKAGES.len()]) {
        for (package, keeps) in self.packages.iter_mut().zip(keeps) {
            package.fault = None;
            package.version = if keeps && !is_bad(package.version) { package.version } else { 6 };
        }
        for configuration in &mut self.configurations {
            *configuration =
                Object::new(configuration.spec.map(|it| Baseline { has_broken_selector: false, ..it }));
        }
        // A Seed is deleted after all that asks for something on it.
        let is_there = |seed: &usize| self.seeds[*seed].life == Life::Present;
        self.shoots = self.shoots.map(|shoot| Object::new(shoot.spec.filter(is_there)));
        self.askers = self.askers.map(|asker| asker.filter(|it| is_there(&it.seed) && !it.is_broken));
        self.rule = Object::new(self.rule.spec.map(|it| DemandRule { is_listed: true, ..it }));
        self.sets = self.sets.map(|set| Object::new(set.spec));
        self.assignment = Object::new(self.assignment.spec.map(|chosen| Some(chosen.unwrap_or_default())));
        (self.registration.is_unreadable, self.template.is_unreadable) = (false, false);
        self.seeds.iter_mut().for_each(|seed| seed.answers = true);
    }

    /// What the source object with this kind and name says of `package` on `seed`.
    pub(super) fn answer(&self, (kind, name): (&str, &str), seed: usize, package: usize) -> Want {
        let on = self.seeds[seed];
        match (kind, PACKAGES[package]) {
            ("Registration", "dns") => {
                let here = self.shoots.iter().filter(|shoot| shoot.spec == Some(seed));
                // While the rule cannot say, its own reason stays.
                let by_rule = (self.asked_by_rule(seed) == Want::Yes).then_some(Want::Yes);
                let asked = here.map(|shoot| shoot.wants(|_| Want::Yes)).chain(by_rule).max();
                asked.map_or(Want::No, |asked| self.registration.wants(|()| asked))
            }
            ("DemandRule", "dns") => self.asked_by_rule(seed).min(self.registration.wants(|()| Want::Yes)),
            _ if on.life != Life::Present => Want::No,
            ("Configuration", "base" | "app") => {
                self.configurations[usize::from(name == "c1")].wants(|it| match it {
                    _ if package >= it.packages => Want::No,
                    Baseline { has_broken_selector: true, .. } => Want::Unknown,
                    _ => want(on.is_gold || !it.only_gold),
                })
            }
            ("ModuleSet", "mesh") => self.sets[seed].wants(|asks| match asks {
                true => self.template.wants(|()| Want::Yes),
                false => Want::No,
            }),
            ("Assignment", "placed") => {
                self.assignment.wants(|chosen| chosen.map_or(Want::Unknown, |it| want(it[seed])))
            }
            _ => Want::No,
        }
    }

    fn asked_by_rule(&self, seed: usize) -> Want {
        let here = self.askers.iter().flatten().filter(|asker| asker.seed == seed);
        let asked = here.map(|asker| if asker.is_broken { Want::Unknown } else { Want::Yes }).max();
        self.rule.wants(|rule| match rule {
            DemandRule { reads_seeds: true, .. } if self.seeds[seed].life != Life::Present => Want::No,
            DemandRule { is_listed: false, .. } => Want::Unknown,
            _ => asked.unwrap_or(Want::No),
        })
    }

    /// What all of them say together.
    pub(super) fn wants(&self, seed: usize, package: usize) -> Want {
        SOURCES.into_iter().map(|source| self.answer(source, seed, package)).max().unwrap_or(Want::No)
    }

    /// Whether any that names `package` does not say no. A ModuleSet or an Assignment that cannot be read names nothing.
    pub(super) fn may_want(&self, seed: usize, package: usize) -> bool {
        let is_silent = |source: &(&str, &str)| match *source {
            ("Configuration", name) => {
                self.configurations[usize::from(name == "c1")].spec.is_none_or(|it| package >= it.packages)
            }
            ("ModuleSet", _) => self.sets[seed].is_unreadable,
            ("Assignment", _) => self.assignment.is_unreadable,
            _ => false,
        };
        SOURCES.into_iter().filter(|it| !is_silent(it)).any(|it| self.answer(it, seed, package) != Want::No)
    }
}
