//! Ranges of versions, as Helm reads them. Cargo's rules, which the `semver` crate has, differ in most points.

use std::{cmp::Ordering, str::FromStr};

use semver::{Prerelease, Version};

const MOST_BYTES: usize = 512;

/// Such as `>=1.2 <2`, `~1.4` or `1.x || 2.1 - 2.3`.
#[derive(Clone, Debug)]
pub struct VersionRange {
    /// A version must meet all terms of one of them.
    alternatives: Vec<Vec<Term>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    AtLeast,
    Below,
    AtMost,
    Tilde,
    Caret,
}

/// Each comes before those that it begins with.
const OPERATORS: [(&str, Operator); 12] = [
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("!=", Operator::NotEqual),
    ("~>", Operator::Tilde),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("=", Operator::Equal),
    ("", Operator::Equal),
];

#[derive(Clone, Debug)]
struct Term {
    operator: Operator,
    /// With zeros for the numbers that are left open.
    base: Version,
    /// How many of its three numbers were written.
    given: usize,
}

/// `text` as a whole version, with or without a `v`. Tags such as `20220911` or `1.2` are none.
pub fn strict_version(text: &str) -> Option<Version> {
    Version::parse(text.strip_prefix('v').unwrap_or(text)).ok()
}

/// `text` as Helm reads a version in a repository's index, where `1.02` is 1.2.0.
pub fn loose_version(text: &str) -> Option<Version> {
    let numbers = text.split(['-', '+']).next()?;
    partial(text).filter(|(_, given)| *given == numbers.split('.').count()).map(|(version, _)| version)
}

/// A version that may end early or in wildcards, and how many numbers it has.
fn partial(text: &str) -> Option<(Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text).split('+').next()?;
    let (numbers, pre) = text.split_once('-').unwrap_or((text, ""));
    let parts: Vec<_> = numbers.split('.').collect();
    let is_wildcard = |part: &str| matches!(part, "x" | "X" | "*");
    if parts.len() > 3 || !parts.iter().all(|part| is_wildcard(part) || part.parse::<u64>().is_ok()) {
        return None;
    }
    let given: Vec<u64> = parts.iter().map_while(|part| part.parse().ok()).collect();
    let [major, minor, patch] = [0, 1, 2].map(|place| given.get(place).copied().unwrap_or(0));
    Some((Version { pre: Prerelease::new(pre).ok()?, ..Version::new(major, minor, patch) }, given.len()))
}

impl Term {
    /// The term that `text` begins with, and the rest.
    fn read(text: &str) -> Option<(Self, &str)> {
        let (operator, rest) = OPERATORS
            .iter()
            .find_map(|(sign, operator)| Some((*operator, text.strip_prefix(sign)?.trim_start())))?;
        let (version, rest) =
            rest.split_at(rest.find(|it: char| it == ',' || it.is_whitespace()).unwrap_or(rest.len()));
        let (base, given) = partial(version)?;
        // What Helm makes of `>*` or `^*` is not what anyone would mean.
        let has_meaning =
            given > 0 || matches!(operator, Operator::Equal | Operator::AtLeast | Operator::Tilde);
        has_meaning.then(|| (Self { operator, base, given }, rest.trim_start()))
    }

    fn allows(&self, version: &Version) -> bool {
        let numbers = |it: &Version| [it.major, it.minor, it.patch];
        let (own, theirs, order) =
            (numbers(&self.base), numbers(version), version.cmp_precedence(&self.base));
        let shares = |count: usize| own[..count] == theirs[..count];
        let is_named = if self.given == 3 { order == Ordering::Equal } else { shares(self.given) };
        match self.operator {
            Operator::Equal => is_named && order.is_ge(),
            Operator::NotEqual => !is_named,
            Operator::Above => order.is_gt() && !is_named,
            Operator::AtLeast => order.is_ge(),
            Operator::Below => order.is_lt(),
            Operator::AtMost => order.is_le() || is_named,
            // Helm takes `~0.0.0` for any version.
            Operator::Tilde => {
                order.is_ge() && (shares(self.given.min(2)) || (self.given, own) == (3, [0; 3]))
            }
            Operator::Caret => {
                let zeros = own.iter().take_while(|number| **number == 0).count();
                order.is_ge() && shares(self.given.min(zeros + 1))
            }
        }
    }
}

fn all_terms(text: &str) -> Option<Vec<Term>> {
    let (mut terms, mut rest) = (Vec::new(), text.trim());
    loop {
        let (mut term, mut after) = Term::read(rest)?;
        if let Some(end) = after.strip_prefix("- ") {
            let (last, beyond) = Term::read(end.trim_start())?;
            ([term.operator, last.operator] == [Operator::Equal; 2] && last.given > 0).then_some(())?;
            terms.push(Term { operator: Operator::AtLeast, ..term });
            (term, after) = (Term { operator: Operator::AtMost, ..last }, beyond);
        }
        terms.push(term);
        if after.is_empty() {
            return Some(terms);
        }
        rest = after.strip_prefix(',').unwrap_or(after).trim_start();
    }
}

impl FromStr for VersionRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MOST_BYTES {
            return Err(format!("a range of versions may have {MOST_BYTES} bytes"));
        }
        let alternatives = text.split("||").map(all_terms).collect::<Option<_>>();
        let alternatives = alternatives
            .ok_or_else(|| format!("`{text}` is neither a version nor a range such as `>=1.2 <2`"))?;
        Ok(Self { alternatives })
    }
}

impl VersionRange {
    /// Whether `version` is in it. A prerelease is only where a term beside it names one.
    pub fn allows(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|terms| {
            (version.pre.is_empty() || terms.iter().any(|term| !term.base.pre.is_empty()))
                && terms.iter().all(|term| term.allows(version))
        })
    }

    /// The one of `candidates` with the highest version in it. Of equals, that is the first.
    pub fn highest<T>(&self, candidates: impl IntoIterator<Item = (Version, T)>) -> Option<T> {
        let allowed = candidates.into_iter().filter(|(version, _)| self.allows(version));
        allowed.min_by(|a, b| b.0.cmp_precedence(&a.0)).map(|(_, candidate)| candidate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_no_range_is_refused() {
        for text in [
            "",
            "latest",
            "1.2.3.4",
            ">=",
            "1 ||",
            "1,",
            ">1<2",
            "1 - ",
            ">1 - 2",
            "^*",
            "1.-2",
            &"1 ".repeat(300),
        ] {
            assert!(text.parse::<VersionRange>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_tag_that_only_looks_like_a_version_is_passed_over() {
        let tags = ["20220911", "v0-69bd00d", "latest", "1.9.0", "v1.10.0", "1.11", "2.0.0-rc.1"];
        let highest = |read: fn(&str) -> Option<Version>, range: &str| {
            range
                .parse::<VersionRange>()
                .unwrap()
                .highest(tags.iter().filter_map(|tag| Some((read(tag)?, *tag))))
        };
        assert_eq!(highest(strict_version, "*"), Some("v1.10.0"));
        assert_eq!(highest(strict_version, ">=1.0.0-0"), Some("2.0.0-rc.1"));
        assert_eq!(highest(strict_version, "3"), None);
        assert_eq!(highest(loose_version, "1.x"), Some("1.11"));
    }
}
