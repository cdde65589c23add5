//! What one run of the binary gave.

use serde_json::Value as Json;

#[derive(Debug, Clone)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "the exit code of the last command");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(squeezed(&self.text()).contains(text), "the last command did not say {text:?}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!squeezed(&self.text()).contains(text), "the last command said {text:?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Json {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// Tables pad their columns to their widest cell.
fn squeezed(text: &str) -> String {
    text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
