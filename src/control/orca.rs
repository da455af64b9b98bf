//! A backend's utilization in an ORCA load report: the `endpoint-load-metrics` header.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use serde_json::Value;

/// The protobuf keys of the two doubles: the field's number, and wire type 1.
const CPU_KEY: u64 = 1 << 3 | 1;
const APPLICATION_KEY: u64 = 9 << 3 | 1;

#[derive(Default)]
pub(super) struct Orca {
    application: Option<f64>,
    cpu: Option<f64>,
}

impl Orca {
    pub fn parse(header: &str) -> Option<Self> {
        let orca = match header.split_once(' ')? {
            ("TEXT", text) => Self::from_text(text),
            ("JSON", json) => Self::from_json(json),
            ("BIN", base64) => {
                Self::from_protobuf(&STANDARD_NO_PAD.decode(base64.trim_end_matches('=')).ok()?)
            }
            _ => None,
        }?;
        let mut values = orca.application.into_iter().chain(orca.cpu);
        values.all(|it| it.is_finite() && it >= 0.0).then_some(orca)
    }

    /// Protobuf cannot tell 0 from unset, so an application's 0 must not hide the CPU.
    pub fn utilization(&self) -> Option<f64> {
        let set = self.application.filter(|it| *it > 0.0);
        set.or(self.cpu).or(self.application).map(|it| it.min(1.0))
    }

    fn from_text(text: &str) -> Option<Self> {
        let mut orca = Self::default();
        for metric in text.split(',') {
            let (name, value) = metric.split_once(['=', ':'])?;
            let number = || value.trim().trim_matches('"').parse().ok();
            match name.trim() {
                "application_utilization" => orca.application = Some(number()?),
                "cpu_utilization" => orca.cpu = Some(number()?),
                _ => {}
            }
        }
        Some(orca)
    }

    fn from_json(json: &str) -> Option<Self> {
        let fields: serde_json::Map<String, Value> = serde_json::from_str(json).ok()?;
        let number = |names: [&str; 2]| match names.into_iter().find_map(|it| fields.get(it)) {
            None | Some(Value::Null) => Some(None),
            Some(Value::String(text)) => text.parse().ok().map(Some),
            Some(value) => value.as_f64().map(Some),
        };
        Some(Self {
            application: number(["application_utilization", "applicationUtilization"])?,
            cpu: number(["cpu_utilization", "cpuUtilization"])?,
        })
    }

    fn from_protobuf(mut bytes: &[u8]) -> Option<Self> {
        let mut orca = Self::default();
        while !bytes.is_empty() {
            let key = varint(&mut bytes)?;
            let length = match key & 7 {
                0 => varint(&mut bytes).map(|_| 0)?,
                1 => 8,
                2 => varint(&mut bytes)?.try_into().ok()?,
                5 => 4,
                _ => return None,
            };
            let value = bytes.split_off(..length)?.try_into().ok().map(f64::from_le_bytes);
            match key {
                APPLICATION_KEY => orca.application = value,
                CPU_KEY => orca.cpu = value,
                _ => {}
            }
        }
        Some(orca)
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().take(10).position(|byte| *byte < 0x80)?;
    let digits = bytes.split_off(..=last)?;
    Some(digits.iter().rfold(0, |number, digit| number << 7 | u64::from(digit & 0x7f)))
}
