//! The table of keys as a JSON Schema, for editors.
//!
//! It is looser than the validator, which also reads numbers and flags from quoted text.

use serde_json::{Map as Object, Value as Json, json};

use super::keys::{PLACES, document, replaced};
use super::kinds::*;

pub(crate) fn schema() -> String {
    let mut definitions = json!({
        "text": {"type": ["string", "number", "boolean", "null"]},
        "number": {"type": ["number", "string"], "minimum": 0},
        "flag": {"type": ["boolean", "string", "null"]},
        "duration": {"type": ["string", "number"], "examples": ["500ms", "90s", "1h30m"]},
    });
    let places = PLACES.into_iter().chain([&replaced::PLACE]);
    for place in places.filter(|place| place.id != document::PLACE.id) {
        definitions[place.id] = object(place);
    }
    let mut schema = object(&document::PLACE);
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "Weir policy".into();
    schema["$defs"] = definitions;
    format!("{schema:#}\n")
}

fn object(place: &Place) -> Json {
    let (mut properties, mut required) = (Object::new(), Vec::new());
    for key in place.keys {
        let mut property = key.kind.schema();
        property["description"] = key.description.into();
        properties.insert(key.name.into(), property);
        required.extend(key.kind.is_required().then_some(key.name));
    }
    let types = if place.nullable { json!(["object", "null"]) } else { json!("object") };
    let mut object =
        json!({"type": types, "additionalProperties": false, "properties": properties});
    if !required.is_empty() {
        object["required"] = required.into();
    }
    object
}

fn reference(id: &str) -> Json {
    json!({"$ref": format!("#/$defs/{id}")})
}

fn list_of(item: Json) -> Json {
    json!({"type": ["array", "null"], "items": item})
}

/// JSON Schema's patterns have no flag to ignore case.
fn in_any_case(word: &str) -> String {
    let pattern = |letter: char| match letter {
        'a'..='z' => format!("[{letter}{}]", letter.to_ascii_uppercase()),
        _ => letter.into(),
    };
    word.chars().map(pattern).collect()
}

impl Kind for Text {
    fn schema(&self) -> Json {
        reference("text")
    }
}

impl Kind for RequiredText {
    fn schema(&self) -> Json {
        reference("text")
    }

    fn is_required(&self) -> bool {
        true
    }
}

impl Kind for Flag {
    fn schema(&self) -> Json {
        reference("flag")
    }
}

impl Kind for Count {
    fn schema(&self) -> Json {
        reference("number")
    }
}

impl Kind for Bits {
    fn schema(&self) -> Json {
        let mut schema = reference("number");
        schema["maximum"] = self.0.into();
        schema
    }
}

impl Kind for Number {
    fn schema(&self) -> Json {
        reference("number")
    }
}

impl Kind for Duration {
    fn schema(&self) -> Json {
        reference("duration")
    }
}

impl Kind for Measure {
    fn schema(&self) -> Json {
        reference("number")
    }
}

/// Editors complete from the `enum`, and the pattern admits the other spellings.
impl<T: Copy + Sync> Kind for Choice<T> {
    fn schema(&self) -> Json {
        let words: Vec<_> = self.names().chain(self.placeholder).collect();
        let patterns: Vec<_> = words.iter().copied().map(in_any_case).collect();
        let pattern = format!("^({})$", patterns.join("|"));
        json!({"anyOf": [{"enum": words}, {"type": "string", "pattern": pattern}]})
    }
}

impl<T: Copy + Sync> Kind for Choices<T> {
    fn schema(&self) -> Json {
        json!({"anyOf": [self.0.schema(), list_of(self.0.schema())]})
    }
}

impl Kind for Ranges {
    fn schema(&self) -> Json {
        json!({"type": ["string", "array"], "items": {"type": "string"}})
    }
}

impl Kind for Map {
    fn schema(&self) -> Json {
        reference(self.0.id)
    }
}

impl Kind for List {
    fn schema(&self) -> Json {
        list_of(reference(self.0.id))
    }
}

impl Kind for AnyMap {
    fn schema(&self) -> Json {
        json!({"type": ["object", "null"]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reference_has_a_definition() {
        let text = schema();
        let schema: Json = serde_json::from_str(&text).unwrap();
        let ids: Vec<_> =
            text.split("#/$defs/").skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert!(ids.len() > 30);
        for id in ids {
            assert!(schema["$defs"][id].is_object(), "{id} is not defined");
        }
    }
}
