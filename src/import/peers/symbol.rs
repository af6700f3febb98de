//! Facts about a seed that are not known at import, within text. They become placeholders at the end, and until then
//! cannot be mistaken for a user's own `${seed...}`.

use serde_json::Value;
use sower_deliver::yaml;

const OPEN: char = '\u{e000}';
const CLOSE: char = '\u{e001}';
/// With four more digits, this stands for a symbol while YAML is parsed.
const MARKER: &str = "908172635";

/// The symbol for `${seed.VARIABLE}`.
pub(super) fn of(variable: &str) -> String {
    format!("{OPEN}{variable}{CLOSE}")
}

pub(super) fn is_in(text: &str) -> bool {
    text.contains(OPEN)
}

/// Its variable, if `text` is one symbol and nothing else.
pub(super) fn whole(text: &str) -> Option<&str> {
    text.strip_prefix(OPEN)?.strip_suffix(CLOSE).filter(|it| !it.contains(CLOSE))
}

/// `text` with what `each` gives for the variable of each symbol.
pub(super) fn replace(text: &str, mut each: impl FnMut(&str) -> String) -> String {
    let mut parts = text.split(OPEN);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| {
        let (variable, rest) = part.split_once(CLOSE).unwrap_or(("", part));
        done + &each(variable) + rest
    })
}

/// `text`, in which each label and claim that has no default gets this one.
pub(super) fn with_default(text: &str, default: &str) -> String {
    replace(text, |it| {
        if it.contains('.') && !it.contains(":-") { of(&format!("{it}:-{default}")) } else { of(it) }
    })
}

/// `text`, for a field that takes nothing but text.
pub(super) fn untyped(text: &str) -> String {
    replace(text, |it| of(it.trim_end_matches("|yaml")))
}

pub(super) fn as_placeholders(text: &str) -> String {
    replace(text, |variable| format!("${{seed.{variable}}}"))
}

/// Replaces each key and each string in `value` by what `change` makes of it.
pub(super) fn each_text(
    value: &mut Value,
    change: &mut impl FnMut(&str) -> Result<String, String>,
) -> Result<(), String> {
    match value {
        Value::String(text) => *text = change(text)?,
        Value::Array(items) => items.iter_mut().try_for_each(|item| each_text(item, change))?,
        Value::Object(fields) => {
            for (key, mut field) in std::mem::take(fields) {
                each_text(&mut field, change)?;
                fields.insert(change(&key)?, field);
            }
        }
        _ => {}
    }
    Ok(())
}

/// Makes placeholders of the symbols, and keeps as text what only looks like one.
pub(super) fn finish(value: &mut Value) -> Result<(), String> {
    each_text(value, &mut |text| Ok(as_placeholders(&crate::import::escaped(text))))
}

/// The YAML documents of `text`. The other tools fill in a template before they parse it, so a symbol that is a whole value
/// without quotes may become a number or a list.
pub(super) fn documents(text: &str) -> Result<Vec<Value>, String> {
    let mut variables = Vec::new();
    let marked = replace(text, |variable| {
        variables.push(variable.to_owned());
        marker(variables.len() - 1, variable)
    });
    let mut all = yaml::documents(&marked).map_err(|error| format!("it is not YAML: {error}"))?;
    if variables.is_empty() {
        return Ok(all);
    }
    let doubled = replace(text, |it| if it.starts_with("claims.") { "a, b" } else { "a" }.to_owned());
    if yaml::documents(&doubled)
        .is_ok_and(|other| other.iter().map(item_count).ne(all.iter().map(item_count)))
    {
        return Err("an annotation stands between [ and ], and may be several \
             items; put the brackets into the annotation"
            .into());
    }
    all.iter_mut().try_for_each(|document| type_whole_values(document, &variables))?;
    let restore = &mut |text: &str| {
        let each = variables.iter().enumerate();
        Ok(each.fold(text.to_owned(), |text, (place, it)| text.replace(&marker(place, it), &of(it))))
    };
    all.iter_mut().try_for_each(|document| each_text(document, restore))?;
    Ok(all)
}

/// It is a number, so that the parser tells whether it stands in quotes. A cluster's name is taken for text.
fn marker(place: usize, variable: &str) -> String {
    format!("{}{MARKER}{place:04}", if variable == "name" { "name" } else { "" })
}

fn item_count(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.len() + items.iter().map(item_count).sum::<usize>(),
        Value::Object(fields) => fields.values().map(item_count).sum(),
        _ => 0,
    }
}

fn type_whole_values(value: &mut Value, variables: &[String]) -> Result<(), String> {
    match value {
        Value::Number(number) if number.to_string().replace('.', "").contains(MARKER) => {
            let place = number
                .to_string()
                .strip_prefix(MARKER)
                .filter(|it| it.len() == 4)
                .and_then(|it| it.parse::<usize>().ok());
            let variable = place.and_then(|place| variables.get(place));
            let variable = variable
                .ok_or("a value that differs by cluster may be part of a number; put it in quotes")?;
            *value = of(&format!("{variable}|yaml")).into();
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| type_whole_values(item, variables))?,
        Value::Object(fields) => {
            fields.values_mut().try_for_each(|field| type_whole_values(field, variables))?;
        }
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Value, String> {
        let mut value = documents(&text.replace('@', &of("claims.x")))?.remove(0);
        finish(&mut value).map(|()| value)
    }

    #[test]
    fn only_a_whole_value_without_quotes_is_typed() {
        assert_eq!(
            read("bare: @\nquoted: '@'\npart: @/logs\n@: 1\nown: ${seed.name}"),
            Ok(json!({
                "bare": "${seed.claims.x|yaml}", "quoted": "${seed.claims.x}", "part": "${seed.claims.x}/logs",
                "${seed.claims.x}": 1, "own": "$${seed.name}",
            }))
        );
    }

    #[test]
    fn what_may_change_the_structure_or_be_a_number_is_refused() {
        assert!(read("hosts: [@]").unwrap_err().contains("several items"));
        assert!(read("version: 1.@").unwrap_err().contains("part of a number"));
        assert_eq!(read("hosts: ['@']"), Ok(json!({"hosts": ["${seed.claims.x}"]})));
    }
}
