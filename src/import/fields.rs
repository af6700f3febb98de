//! Reads an object field by field, and knows afterwards which fields were never read.

use std::{cell::RefCell, collections::BTreeSet, rc::Rc};

use serde_json::{Map, Value};

use crate::suggest;

/// One place in an object. It need not exist.
#[derive(Clone)]
pub(super) struct Field<'a> {
    value: &'a Value,
    /// The value that it is a field of.
    above: &'a Value,
    path: String,
    taken: Rc<RefCell<BTreeSet<String>>>,
}

impl<'a> Field<'a> {
    pub(super) fn root(value: &'a Value) -> Self {
        Self { value, above: &Value::Null, path: String::new(), taken: Rc::default() }
    }

    /// The place below this one at `path`, whose steps are parted by dots.
    pub(super) fn at(&self, path: &str) -> Self {
        path.split('.').fold(self.clone(), |field, key| field.key(key))
    }

    /// The place below this one at a key that may hold dots.
    pub(super) fn key(&self, key: &str) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self {
            value: &self.value[key],
            above: self.value,
            path: format!("{}{dot}{key}", self.path),
            taken: self.taken.clone(),
        }
    }

    pub(super) fn path(&self) -> &str {
        &self.path
    }

    /// Whether it says anything. It counts as carried over by this.
    pub(super) fn is_set(&self) -> bool {
        match self.take() {
            Value::Null | Value::Bool(false) => false,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            _ => true,
        }
    }

    /// An error if it says anything.
    pub(super) fn refuse(&self, why: &str) -> Result<(), String> {
        if self.is_set() { Err(format!("{}: {why}", self.path)) } else { Ok(()) }
    }

    pub(super) fn texts(&self) -> Result<Vec<&'a str>, String> {
        self.items()?.iter().filter_map(|item| item.text().transpose()).collect()
    }

    /// The value, which does not count as carried over by this.
    pub(super) fn peek(&self) -> &'a Value {
        self.value
    }

    /// The value, which counts as carried over whole.
    pub(super) fn take(&self) -> &'a Value {
        self.taken.borrow_mut().insert(self.path.clone());
        self.value
    }

    pub(super) fn text(&self) -> Result<Option<&'a str>, String> {
        Ok(self.typed(Value::as_str, "a string; put it in quotes")?.filter(|text| !text.is_empty()))
    }

    pub(super) fn required_text(&self) -> Result<&'a str, String> {
        self.text()?.ok_or_else(|| format!("{} is missing{}", self.path, self.misspelt_as()))
    }

    /// The end of a sentence on a missing field, if there is a key beside it that is nearly its own.
    fn misspelt_as(&self) -> String {
        let (above, own) = self.path.rsplit_once('.').unwrap_or(("", &self.path));
        let mut keys = self.above.as_object().into_iter().flatten().map(|(key, _)| key);
        let near = keys.find(|key| suggest::is_slip(key, own));
        near.map(|key| format!("; did you mean it by {above}.{key}?")).unwrap_or_default()
    }

    pub(super) fn flag(&self) -> Result<Option<bool>, String> {
        self.typed(Value::as_bool, "true or false")
    }

    pub(super) fn map(&self) -> Result<Map<String, Value>, String> {
        Ok(self.typed(Value::as_object, "a map")?.cloned().unwrap_or_default())
    }

    pub(super) fn items(&self) -> Result<Vec<Self>, String> {
        let item = |(place, value)| Self {
            value,
            above: self.value,
            path: format!("{}[{place}]", self.path),
            taken: self.taken.clone(),
        };
        match self.value {
            Value::Null => {
                self.take();
                Ok(Vec::new())
            }
            Value::Array(items) => Ok(items.iter().enumerate().map(item).collect()),
            _ => Err(format!("{} must be a list", self.path)),
        }
    }

    fn typed<T>(&self, read: impl FnOnce(&'a Value) -> Option<T>, what: &str) -> Result<Option<T>, String> {
        match self.take() {
            Value::Null => Ok(None),
            value => read(value).map(Some).ok_or_else(|| format!("{} must be {what}", self.path)),
        }
    }

    /// The note on what was not taken, if anything was not.
    pub(super) fn left_out(&self) -> Option<String> {
        Some(self.left())
            .filter(|left| !left.is_empty())
            .map(|left| left.iter().map(|path| self.with_suggestion(path)).collect::<Vec<_>>())
            .map(|left| format!("not carried over: {}", left.join(", ")))
    }

    /// A path that was left, and the field that was looked for in vain if it is nearly that.
    pub(super) fn with_suggestion(&self, path: &str) -> String {
        let (above, own) = path.rsplit_once('.').unwrap_or(("", path));
        let taken = self.taken.borrow();
        let beside = taken
            .iter()
            .filter_map(|key| key.strip_prefix(above)?.trim_start_matches('.').split(['.', '[']).next());
        let near = beside.into_iter().find(|key| suggest::is_slip(own, key));
        near.map_or_else(|| path.to_owned(), |known| format!("{path} (did you mean {known}?)"))
    }

    /// The paths of what holds a value and was not taken, each as short as it can be.
    pub(super) fn left(&self) -> Vec<String> {
        let children = match self.value {
            _ if self.taken.borrow().contains(&self.path) => return Vec::new(),
            Value::Object(fields) => fields.keys().map(|key| self.key(key)).collect(),
            Value::Array(_) => self.items().unwrap_or_default(),
            Value::Null => Vec::new(),
            _ => return vec![self.path.clone()],
        };
        let left: Vec<_> = children.iter().flat_map(Self::left).collect();
        let is_below =
            |path: &String| path.strip_prefix(&self.path).is_some_and(|rest| rest.starts_with(['.', '[']));
        // An annotation says too much to be left out without its name.
        let is_opened = self.path.is_empty()
            || self.path == "metadata.annotations"
            || self.taken.borrow().iter().any(is_below);
        if is_opened || left.is_empty() { left } else { vec![self.path.clone()] }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_was_not_read_is_listed_by_its_shortest_path() {
        let object = json!({"a": {"b": "x", "c": {"d": 1, "e": 2}, "empty": {"list": []}}, "list": [{"x": true, "y": 1}], "ab": 1});
        let root = Field::root(&object);
        assert_eq!(root.at("a.b").text(), Ok(Some("x")));
        assert_eq!(root.at("list").items().unwrap()[0].at("x").flag(), Ok(Some(true)));
        let mut left = root.left();
        left.sort();
        assert_eq!(left, ["a.c", "ab", "list[0].y"]);
        assert_eq!(root.at("ab").text().unwrap_err(), "ab must be a string; put it in quotes");
    }

    #[test]
    fn a_slip_of_the_hand_gets_a_suggestion() {
        let object = json!({"spec": {"seedNmae": "a", "tpye": "b"}});
        let root = Field::root(&object);
        assert_eq!(root.at("spec.seedName").text(), Ok(None));
        assert!(root.at("spec.type").required_text().unwrap_err().ends_with("by spec.tpye?"));
        assert!(root.left_out().unwrap().contains("spec.seedNmae (did you mean seedName?)"));
    }
}
