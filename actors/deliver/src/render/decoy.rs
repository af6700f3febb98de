//! Stand-ins for the values of Secrets, and what may be said of a render that has failed on the real ones.

use serde_json::Value;

use crate::secret_fields::DECOY as TEXT;

/// What a chart is given in place of a Secret's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FakeSecret {
    /// It depends on no value, so whatever is made of it may be shown.
    Blank,
    /// Each text and number is another, and the switches are as they were.
    Other,
    /// Likewise with the length and the punctuation of each text, for a chart that checks those.
    Lookalike,
    /// No values at all, for a chart that takes only certain ones.
    Absent,
}

impl FakeSecret {
    pub(super) fn text(self, real: &str) -> String {
        let shift = |c: char| match c {
            '9' => '1',
            'f' | 'z' => 'a',
            'F' | 'Z' => 'A',
            c if c.is_ascii_alphanumeric() => char::from(c as u8 + 1),
            c if c.is_ascii() => c,
            _ => 'x',
        };
        match self {
            Self::Lookalike if real.contains(char::is_alphanumeric) => real.chars().map(shift).collect(),
            Self::Other | Self::Lookalike if real.is_empty() => String::new(),
            Self::Absent => String::new(),
            _ => TEXT.to_owned(),
        }
    }

    pub(super) fn replace(self, value: &mut Value) {
        match value {
            Value::Object(fields) => fields.values_mut().for_each(|field| self.replace(field)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.replace(item)),
            Value::String(text) => *text = self.text(text),
            Value::Number(_) if self == Self::Blank => *value = 1.into(),
            Value::Number(number) => {
                *value = Self::Lookalike.text(&number.to_string()).parse().map_or(1.into(), Value::Number);
            }
            Value::Bool(switch) => *switch &= self != Self::Blank,
            Value::Null => {}
        }
    }
}

/// What may be said of the error `real`. `blank` is the error of a render with [`FakeSecret::Blank`], if that has failed too.
pub(super) fn explain(real: &str, blank: Option<&str>) -> String {
    const WITHHELD: &str = "the rest is withheld, as it may quote a Secret";
    match (blank, place(real)) {
        (Some(blank), _) if blank == real => real.to_owned(),
        (Some(blank), Some(at)) if place(blank) == Some(at) => {
            format!("{} (with stand-ins for the values of Secrets)", blank.replace(TEXT, "[value]"))
        }
        (_, Some(at)) => format!("it fails at {at}; {WITHHELD}"),
        _ if real.starts_with("values don't meet") => {
            format!("its values do not meet the chart's schema; {WITHHELD}")
        }
        _ => format!("it fails on the values of its Secrets; {WITHHELD}"),
    }
}

/// The template that helm's error opens with. No value comes before that.
fn place(error: &str) -> Option<&str> {
    let openings = ["execution error at (", "parse error at (", "YAML parse error on ", "template: "];
    let rest = openings.iter().find_map(|opening| error.strip_prefix(opening)).unwrap_or(error);
    let place = rest.split([' ', ')']).next()?.trim_end_matches(':');
    place.contains("/templates/").then_some(place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_decoys_bring_about_is_quoted() {
        let at = |line: u8, words: &str| format!("execution error at (c/templates/a.yaml:{line}:3): {words}");
        assert_eq!(explain(&at(1, "no host"), Some(&at(1, "no host"))), at(1, "no host"));
        assert!(
            explain(&at(1, "bad pin"), Some(&at(1, "bad xsecretx"))).starts_with(&at(1, "bad [value] (with"))
        );
        for blank in [None, Some(&*at(2, "other"))] {
            assert!(
                explain(&at(1, "bad pin"), blank).starts_with("it fails at c/templates/a.yaml:1:3; the rest")
            );
        }
        assert!(!explain("pin is in c/templates/a.yaml", None).contains("pin"));
    }
}
