//! Checks that a record of an earlier release opens whole.

use serde_json::Value;

/// Fields may be added. One that is renamed would open as its default, and a retry count would start again.
#[track_caller]
pub fn assert_holds(opened: &Value, stored: &Value, path: &str) {
    match stored {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, it)| assert_holds(&opened[key], it, &format!("{path}/{key}")))
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(n, it)| assert_holds(&opened[n], it, &format!("{path}/{n}")))
        }
        _ => assert_eq!(opened, stored, "{path} was lost"),
    }
}
