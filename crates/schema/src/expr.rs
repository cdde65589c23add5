//! The values in an op's spec, before and after they are resolved.
//!
//! A spec is JSON in which an object with one of these keys stands for a value:
//!
//! | Key | Stands for |
//! |---|---|
//! | `$output` | an output of another op: `{"op", "name"}` |
//! | `$secret` | a secret from the environment, a file or a command, by name |
//! | `$concat` | its items, joined as text |
//! | `$filter` | `[filter, value]`: the value, encoded |
//! | `$absent` | an optional value that is not set |
//! | `$object` | an object, as it is, that has a key starting with `$` |
//!
//! Resolving leaves plain JSON, in which secret text is `{"$hidden": "…"}`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::marker::{marker, wrap};
use crate::{Json, Need, OpId, Output, Secret, escape};

/// What a preview has in place of a value that only a deploy will tell.
pub const UNKNOWN: &str = "\u{1}(known after deploy)";

/// A value in a spec, which may depend on other ops and on secrets.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Expr(Json);

/// An encoding for a value inside a URL.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Filter {
    /// Percent-encoding.
    Url,
    /// `?NAME=VALUE`, or nothing if the value is absent.
    Query(String),
}

impl Filter {
    pub fn apply(&self, text: Option<&str>) -> String {
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
        match (self, text) {
            (_, None) => String::new(),
            (Self::Url, Some(text)) => utf8_percent_encode(text, RESERVED).to_string(),
            (Self::Query(name), Some(text)) => format!("?{name}={}", utf8_percent_encode(text, RESERVED)),
        }
    }
}

impl Expr {
    pub fn literal(value: impl Into<Json>) -> Self {
        Self(escape(value.into()))
    }

    pub fn output(op: &OpId, name: &str) -> Self {
        Self(json!({ "$output": { "op": op, "name": name } }))
    }

    pub fn secret(name: &str) -> Self {
        Self(json!({ "$secret": name }))
    }

    pub fn absent() -> Self {
        Self(json!({ "$absent": true }))
    }

    pub fn is_absent(&self) -> bool {
        matches!(marker(&self.0), Some(("$absent", _)))
    }

    /// The items as one text.
    pub fn concat(mut items: Vec<Self>) -> Self {
        items.retain(|item| !item.is_absent());
        match items.iter().map(Self::as_text).collect::<Option<String>>() {
            Some(text) => Self(text.into()),
            None => Self(json!({ "$concat": items })),
        }
    }

    pub fn filtered(self, filter: Filter) -> Self {
        match self.as_text() {
            Some(text) => Self(filter.apply(Some(&text)).into()),
            None => Self(json!({ "$filter": [filter, self] })),
        }
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self(items.into_iter().map(|item| item.0).collect())
    }

    pub fn object(fields: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self(wrap(fields.into_iter().map(|(key, value)| (key, value.0)).collect()))
    }

    /// The text of a scalar that depends on nothing.
    pub fn as_text(&self) -> Option<Cow<'_, str>> {
        scalar_text(&self.0)
    }

    pub fn as_json(&self) -> &Json {
        &self.0
    }

    /// Adds the names of the secrets that `spec` reads to `names`.
    pub fn secrets<'a>(spec: &'a Json, names: &mut BTreeSet<&'a str>) {
        match (marker(spec), spec) {
            (Some(("$secret", name)), _) => names.extend(name.as_str()),
            (_, Json::Array(items)) => items.iter().for_each(|item| Self::secrets(item, names)),
            (_, Json::Object(fields)) => fields.values().for_each(|value| Self::secrets(value, names)),
            _ => {}
        }
    }

    /// Adds the outputs that `spec` reads to `needs`.
    pub fn needs(spec: &Json, needs: &mut Vec<Need>) {
        match marker(spec) {
            Some(("$output", need)) => needs.extend(Need::deserialize(need)),
            Some(("$object", Json::Object(fields))) => fields.values().for_each(|value| Self::needs(value, needs)),
            _ => match spec {
                Json::Array(items) => items.iter().for_each(|item| Self::needs(item, needs)),
                Json::Object(fields) => fields.values().for_each(|value| Self::needs(value, needs)),
                _ => {}
            },
        }
    }
}

fn scalar_text(value: &Json) -> Option<Cow<'_, str>> {
    match value {
        Json::String(text) => Some(text.into()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

/// The plain JSON of a resolved value, secrets included, and whether there were any.
pub fn reveal(value: &Json) -> Output {
    fn plain(value: &Json, secret: &mut bool) -> Json {
        let fields = match (marker(value), value) {
            (Some(("$hidden", hidden)), _) => {
                *secret = true;
                return hidden.clone();
            }
            (Some(("$object", Json::Object(fields))), _) | (_, Json::Object(fields)) => fields,
            (_, Json::Array(items)) => return items.iter().map(|item| plain(item, secret)).collect(),
            _ => return value.clone(),
        };
        fields.iter().map(|(key, value)| (key.clone(), plain(value, secret))).collect()
    }
    let mut secret = false;
    Output { value: plain(value, &mut secret), secret }
}

/// What a reference turned out to be.
pub enum Lookup {
    Found(Output),
    /// An optional output or secret that is not set. An object leaves out a key whose whole value this is.
    Absent,
    /// Not known until something is deployed.
    Unknown,
}

/// The outputs and secrets that a spec may read.
pub trait Scope {
    fn output(&self, need: &Need) -> Lookup;
    fn secret(&self, name: &str) -> Lookup;
}

/// A spec with its values filled in.
#[derive(Clone, PartialEq)]
pub struct Resolved {
    pub spec: Json,
    /// False if [`UNKNOWN`] stands for any value.
    pub certain: bool,
}

impl Resolved {
    pub fn new(spec: &Json, scope: &dyn Scope) -> Self {
        let mut resolver = Resolver { scope, certain: true };
        let spec = resolver.resolve(spec).unwrap_or_default();
        Self { spec, certain: resolver.certain }
    }

    /// The secret text in a resolved value, if the value is that.
    pub fn hidden(value: &Json) -> Option<&Json> {
        marker(value).filter(|(key, _)| *key == "$hidden").map(|(_, hidden)| hidden)
    }
}

struct Resolver<'a> {
    scope: &'a dyn Scope,
    certain: bool,
}

impl Resolver<'_> {
    fn resolve(&mut self, value: &Json) -> Option<Json> {
        match (marker(value), value) {
            (Some(("$output", need)), _) => self.found(self.scope.output(&Need::deserialize(need).ok()?)),
            (Some(("$secret", name)), _) => self.found(self.scope.secret(name.as_str()?)),
            (Some(("$concat", Json::Array(items))), _) => {
                let texts: Vec<_> = items.iter().filter_map(|item| self.text(item)).collect();
                let joined: String = texts.iter().map(Text::expose).collect();
                Some(derived(joined, &texts))
            }
            (Some(("$filter", pair)), _) => {
                let text = self.text(&pair[1]);
                let filtered = Filter::deserialize(&pair[0]).ok()?.apply(text.as_ref().map(Text::expose));
                Some(derived(filtered, text.as_slice()))
            }
            (Some(("$absent", _)), _) => None,
            (Some(("$hidden", _)), _) => Some(value.clone()),
            (Some(("$object", Json::Object(fields))), _) | (_, Json::Object(fields)) => {
                Some(wrap(fields.iter().filter_map(|(key, value)| Some((key.clone(), self.resolve(value)?))).collect()))
            }
            (_, Json::Array(items)) => Some(items.iter().map(|item| self.resolve(item).unwrap_or_default()).collect()),
            _ => Some(value.clone()),
        }
    }

    fn text(&mut self, value: &Json) -> Option<Text> {
        Text::deserialize(self.resolve(value)?).ok()
    }

    fn found(&mut self, lookup: Lookup) -> Option<Json> {
        match lookup {
            Lookup::Found(output) => Some(output.to_resolved()),
            Lookup::Absent => None,
            Lookup::Unknown => {
                self.certain = false;
                Some(UNKNOWN.into())
            }
        }
    }
}

/// Text made from `sources`: unknown if any of them is, and secret if any of them is.
fn derived(text: String, sources: &[Text]) -> Json {
    if sources.iter().any(|source| !source.is_known()) {
        return UNKNOWN.into();
    }
    Output { value: text.into(), secret: sources.iter().any(Text::is_secret) }.to_resolved()
}

/// Resolved text in a spec, which may be secret.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Text {
    text: String,
    secret: bool,
}

impl Text {
    /// Text that must not be shown.
    pub fn secret(text: impl Into<String>) -> Self {
        Self { text: text.into(), secret: true }
    }

    pub fn expose(&self) -> &str {
        &self.text
    }

    pub fn is_secret(&self) -> bool {
        self.secret
    }

    pub fn is_known(&self) -> bool {
        self.text != UNKNOWN
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), secret: false }
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self { text, secret: false }
    }
}

impl From<&String> for Text {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<&Text> for Text {
    fn from(text: &Text) -> Self {
        text.clone()
    }
}

/// Masks a secret.
impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.secret { Secret::MASK } else { self.text.trim_start_matches('\u{1}') })
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}

impl Serialize for Text {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Output { value: self.text.as_str().into(), secret: self.secret }.to_resolved().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Output { value, secret } = reveal(&Json::deserialize(deserializer)?);
        let text = if value.is_null() { Some("".into()) } else { scalar_text(&value) };
        Ok(Self { text: text.ok_or_else(|| serde::de::Error::custom("expected text"))?.into_owned(), secret })
    }
}

impl JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        String::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Fixed;

    impl Scope for Fixed {
        fn output(&self, need: &Need) -> Lookup {
            match need.name.as_str() {
                "port" => Lookup::Found(Output::plain(5432)),
                "later" => Lookup::Unknown,
                _ => Lookup::Absent,
            }
        }

        fn secret(&self, _: &str) -> Lookup {
            Lookup::Found(Output::secret("p@ss/%"))
        }
    }

    fn resolve(expr: Expr) -> Resolved {
        Resolved::new(&expr.0, &Fixed)
    }

    fn output(name: &str) -> Expr {
        Expr::output(&"db".into(), name)
    }

    #[test]
    fn what_holds_a_secret_is_secret() {
        let url = Expr::concat(vec![Expr::secret("x").filtered(Filter::Url), Expr::literal("@db:"), output("port")]);
        let text = Text::deserialize(resolve(url).spec).unwrap();
        assert_eq!(text.expose(), "p%40ss%2F%25@db:5432");
        assert_eq!(format!("{text} {text:?}"), r#"[secret] "[secret]""#);
    }

    #[test]
    fn an_absent_value_drops_its_key_and_is_empty_in_text() {
        let query = output("sslmode").filtered(Filter::Query("sslmode".into()));
        let fields = [("a".into(), output("none")), ("b".into(), Expr::concat(vec![Expr::literal("x"), query]))];
        assert_eq!(resolve(Expr::object(fields)).spec, json!({ "b": "x" }));
    }

    #[test]
    fn text_with_an_unknown_part_is_unknown() {
        let resolved = resolve(Expr::concat(vec![Expr::secret("x"), output("later").filtered(Filter::Url)]));
        assert!(!resolved.certain);
        assert_eq!(resolved.spec, UNKNOWN);
    }

    #[test]
    fn a_users_object_is_never_taken_for_a_marker() {
        let users = json!({ "a": { "$secret": "x" }, "b": { "$hidden": "y" }, "c": { "$object": { "$output": 1 } } });
        let revealed = reveal(&resolve(Expr::literal(users.clone())).spec);
        assert_eq!((revealed.value, revealed.secret), (users, false));
    }
}
